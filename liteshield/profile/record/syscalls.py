"""Chooses `syscalls.allow` from the calls that were seen.

`exact` allows the calls that were seen, and those that any program needs. `groups` adds what a server needs later, and
every related call that takes no further host call. A call is related if it is in one of the usual groups, or in the
group of another allowed call.

Both add the call through which another is served, such as clone for clone3, and the fallback for what the sandbox
lacks. They add the resolver's calls if `network.allow` holds a name. Any other call that the engine does not serve is
left out with a warning.
"""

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
# Long after they start, servers fork a child and hear from it, start a thread, return memory, half close a
# connection, list or make a folder, and save, touch or replace a file. None of it starts another program.
_LATER_CALLS = """clone pipe2 wait4 set_robust_list madvise mremap sched_yield getrusage
    shutdown getdents64 mkdir lseek fcntl fsync ftruncate rename unlink utimensat"""
# A server that changes its user hands each new log to that user.
_SWITCHES = {"setuid", "setreuid", "setresuid"}
_LATER_WITH_USERS = "chown fchown chmod fchmod"
# The facts of a plan that a recording does not have, by which the catalogue grants further host calls.
_OTHER_PLANS = {"switch", "layers", "writable_volume"}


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
    if not exact:
        names.update(_LATER_CALLS.split(), _LATER_WITH_USERS.split() if names & _SWITCHES else ())
    served = [known[name] for name in sorted(names) if _is_served(known[name])]
    return [call.name for call in served] if exact else _with_kin(served)


def _with_kin(calls: list[Syscall]) -> list[str]:
    """Adds the others of their groups, as far as those take no further host call."""
    rules = catalogue().host_rules
    paid = {
        rule.call for each in ("guest", "core", "fs") for rule in rules[each].values() if rule.always and not rule.needs
    }
    paid.update(*map(_host_calls, calls))
    groups = {*_USUAL_GROUPS, *(call.groups[0] for call in calls if len(call.groups) == 1)}
    known = catalogue().syscalls
    members = {group: [known[name] for name in catalogue().expand(group)] for group in groups}
    kin = (call for each in members.values() for call in each if _is_served(call) and _host_calls(call) <= paid)
    allowed = {call.name for call in (*calls, *kin)}
    whole = {group for group, each in members.items() if all(call.name in allowed for call in filter(_is_served, each))}
    return [*sorted(whole), *(name for name in sorted(allowed) if whole.isdisjoint(known[name].groups))]


def _host_calls(call: Syscall) -> set[str]:
    rules = catalogue().host_rules
    operations = [catalogue().operations[name] for name in call.operations]
    asked = [rules["guest"][name] for name in call.host]
    asked += [rules[operation.service][name] for operation in operations for name in operation.host]
    return {rule.call for rule in asked if rule.needs not in _OTHER_PLANS}


def _is_served(call: Syscall) -> bool:
    return call.kind != "blocked" and call.support != "none"


def _warn_unless_probe(call: Syscall, notes: Notes) -> None:
    if not call.probe:
        cause = "is blocked under every policy" if call.kind == "blocked" else "the engine does not serve"
        hint = "it is left out, and fails in the sandbox: check that the program can do without"
        notes.add(f"the workload calls {call.name}, which {cause}", hint)
