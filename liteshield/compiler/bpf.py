"""Compiles a filter to classic BPF with libseccomp. The launcher loads the result with seccomp(2)."""

import errno
import functools
import importlib
from types import ModuleType

from liteshield.compiler.host.assembler import assemble
from liteshield.compiler.host_interface import GUEST
from liteshield.compiler.plan import PLUGIN, Filter
from liteshield.errors import LiteShieldError
from liteshield.policy.catalogue import ALL_BITS, catalogue
from liteshield.system import kernel

DOORBELL = 215
"""`epoll_wait_old`, which Linux lacks. An earlier filter turns it into a notification for the fs service."""

_BINARY_TREE = 2
# C libraries try these, and do without.
_PLUGIN_PROBES = ("rseq", "set_robust_list", "prlimit64", "readlink", "readlinkat", "clone3")
# Where the guest's filter lacks these, it answers them, and the runtime does their work.
# The kernel makes restart_syscall by itself, to resume a timed sleep after a stop.
_GUEST_ANSWERS = {"restart_syscall": errno.EINTR, "msync": errno.ENOSYS, "arch_prctl": errno.ENOSYS}
_INSTALL = "install libseccomp 2.5 or later, as in `apt install libseccomp2`"


@functools.cache
def binding() -> ModuleType:
    """libseccomp's own module if it is there, else pyseccomp, which has the same API."""
    try:
        return importlib.import_module("seccomp")
    except ImportError:
        pass
    try:
        return importlib.import_module("pyseccomp")
    except (ImportError, OSError, RuntimeError) as error:
        raise LiteShieldError(f"cannot load libseccomp: {error}", _INSTALL) from error


# The workloads of a composition mostly share their filters.
@functools.lru_cache(maxsize=256)
def compile_filter(process: Filter) -> bytes:
    """The `struct sock_filter` array. Calls through the i386 and x32 entry points kill the process."""
    if process.table:
        return assemble(process.table)
    try:
        return _export(process, binding())
    except (OSError, RuntimeError, ValueError) as error:
        raise LiteShieldError(f"libseccomp cannot compile the {process.process} filter: {error}", _INSTALL) from error


def _export(process: Filter, seccomp: ModuleType) -> bytes:
    is_plugin = process.process.startswith(PLUGIN)
    otherwise = seccomp.KILL_PROCESS if process.otherwise == "kill" else seccomp.ERRNO(errno.EPERM)
    # A trap stops the call just as well, and lets the plugin say which it was.
    program = seccomp.SyscallFilter(seccomp.TRAP if is_plugin else otherwise)
    program.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
    program.set_attr(seccomp.Attr.CTL_OPTIMIZE, _BINARY_TREE)
    for rule in process.rules:
        for alternative in rule.alternatives:
            comparisons = [
                seccomp.Arg(position, seccomp.EQ, value)
                if mask == ALL_BITS
                else seccomp.Arg(position, seccomp.MASKED_EQ, mask, value)
                for position, mask, value in alternative
            ]
            # By number, because the installed libseccomp may be older than the call.
            program.add_rule(seccomp.ALLOW, rule.number, *comparisons)
    for name in (name for name in _PLUGIN_PROBES if is_plugin and name not in process.calls):
        program.add_rule(seccomp.ERRNO(errno.ENOSYS), catalogue().syscalls[name].number)
    if process.process == GUEST:
        program.add_rule(seccomp.ALLOW, DOORBELL)
        for name, error in _GUEST_ANSWERS.items():
            if name not in process.calls:
                program.add_rule(seccomp.ERRNO(error), catalogue().syscalls[name].number)
    with open(kernel.memfd_create("filter"), "w+b", buffering=0) as file:
        program.export_bpf(file)
        file.seek(0)
        return file.read()
