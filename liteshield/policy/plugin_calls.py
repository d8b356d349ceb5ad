"""The host calls that a plugin may declare."""

from liteshield.errors import quoted, suggestion
from liteshield.policy.catalogue import catalogue

_GROUPS = {"@basic", "@memory", "@threads", "@time", "@signal", "@file-io", "@file-system", "@io-event"}
# A filter could not hold these to the limits that the catalogue's rules put on their relatives.
_WITHHELD = {"clone3", "setrlimit", "mknod", "futex_waitv", "futex_wake", "futex_wait", "futex_requeue"}
_PRIVILEGED = {"chroot"}
# The runtime emulates these for a workload. A plugin's would reach the kernel.
_ONLY_EMULATED = {"io_setup", "io_destroy", "io_submit", "io_cancel", "io_getevents", "io_pgetevents"}
_ALSO = {"pipe", "pipe2"}


def parse_host_call(text: str) -> str:
    known = catalogue().syscalls
    if text not in known:
        hint = "name each call" if text.startswith("@") else suggestion(text, known) or "use the x86-64 name"
        raise ValueError(f"unknown syscall {quoted(text)}", hint)
    is_unrelated = _GROUPS.isdisjoint(known[text].groups) and text not in _ALSO
    if text in _WITHHELD | _PRIVILEGED | _ONLY_EMULATED or is_unrelated:
        hint = "a plugin has files, memory, threads and clocks, but no sockets, processes or privileges"
        raise ValueError(f"no plugin can have {text}", hint)
    return text
