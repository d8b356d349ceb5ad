"""Chooses `syscalls.allow` from the calls that were seen."""

from collections.abc import Iterable

from liteshield.policy.catalogue import Syscall, catalogue
from liteshield.profile.record.notes import Notes

# A calm run lacks these: resuming after a stop or a signal, the heap, the way to abort, the clocks that the
# vDSO answers on one host and not on the next, and getcwd, which the caller's PWD saves a program.
_ANY_PROGRAM = """restart_syscall rt_sigreturn exit exit_group brk mmap munmap mprotect futex getcwd
    write writev getpid gettid tgkill rt_sigaction rt_sigprocmask clock_gettime gettimeofday time"""

# What libraries turn to when the sandbox lacks something that the host served: a splice from a standard stream,
# access control lists, and io_uring.
_FALLBACKS = {
    "splice": "read",
    "setxattr": "chmod",
    "fsetxattr": "fchmod",
    "io_uring_setup": "read write pread64 pwrite64",
}
# Once it has succeeded, the kernel reports either as execve.
_EXECS = {"execve", "execveat"}

# In a sandbox, even a name from the host's /etc/hosts comes from a name server.
_NAME_LOOKUP = "socket connect setsockopt getsockname sendto sendmmsg recvfrom bind recvmsg poll ioctl close"

_USUAL_GROUPS = ("@basic", "@memory", "@threads", "@signal", "@time", "@file-io")
# Servers fork a child, hear from it, and replace a file, long after they start. None of it starts another program.
_LATER_CALLS = "pipe2 wait4 rename unlink"


def choose_syscalls(numbers: Iterable[int], exact: bool, looks_up_names: bool, notes: Notes) -> list[str]:
    known = catalogue().syscalls
    by_number = {call.number: call for call in known.values()}
    seen = [by_number[number] for number in sorted(numbers) if number in by_number]
    names = {call.name for call in seen} | set(_ANY_PROGRAM.split())
    for call in seen:
        names.update(_FALLBACKS.get(call.name, "").split())
        if call.through:
            names.add(call.through)
        if not _is_served(call):
            _warn_unless_probe(call, notes)
    if names & _EXECS:
        names |= _EXECS
    if looks_up_names:
        names.update(_NAME_LOOKUP.split())
    served = [known[name] for name in sorted(names) if _is_served(known[name])]
    return [call.name for call in served] if exact else _as_groups(served)


def _as_groups(calls: list[Syscall]) -> list[str]:
    groups = set(_USUAL_GROUPS)
    # A call in several groups adds one only if no other call has.
    for call in sorted(calls, key=lambda call: len(call.groups)):
        if groups.isdisjoint(call.groups):
            groups.add(call.groups[0] if call.groups else call.name)
    later = [name for name in _LATER_CALLS.split() if groups.isdisjoint(catalogue().syscalls[name].groups)]
    return [*sorted(groups), *later]


def _is_served(call: Syscall) -> bool:
    return call.kind != "blocked" and call.support != "none"


def _warn_unless_probe(call: Syscall, notes: Notes) -> None:
    if not call.probe:
        cause = "is blocked under every policy" if call.kind == "blocked" else "the engine does not serve"
        hint = "it is left out, and fails in the sandbox: check that the program can do without"
        notes.add(f"the workload calls {call.name}, which {cause}", hint)
