"""What a policy opens in the host engine, and what that engine holds less firmly."""

from collections.abc import Iterator

from liteshield.lint.rule import Problem, Subject, rule
from liteshield.system.paths import within

_DANGEROUS_CALLS = ("bpf", "modify_ldt", "perf_event_open", "ptrace", "userfaultfd")
_DANGEROUS_CAPABILITIES = {
    "fsetid": "lets the workload leave set-ID files in writable mounts",
    "net_admin": "opens much of the kernel's network code",
    "net_raw": "opens the kernel's packet sockets",
}


@rule("dangerous-grant", "warning", "The host engine is given a call or a capability that exploits often use")
def dangerous_grant(subject: Subject) -> Iterator[Problem]:
    """Those are `bpf`, `ptrace`, `perf_event_open`, `userfaultfd` and `modify_ldt`, and `net_raw`, `net_admin` and
    `fsetid`.
    """
    for decision in subject.plan.decisions if subject.plan.engine == "host" else ():
        if decision.served and decision.syscall.name in _DANGEROUS_CALLS:
            message = f"{decision.syscall.name} reaches kernel code with a record of escapes"
            yield Problem(message, "remove it, unless the program fails without it", decision.allowed_at)
    for name, origin in subject.plan.capabilities:
        if name in _DANGEROUS_CAPABILITIES:
            yield Problem(f"{name} {_DANGEROUS_CAPABILITIES[name]}", "remove it, if the program can do without", origin)


@rule("fragile-hidden", "warning", "In the host engine, a hidden path lies in a writable host mount")
def fragile_hidden(subject: Subject) -> Iterator[Problem]:
    """The host uncovers it by replacing it."""
    mounts = subject.plan.mounts if subject.plan.engine == "host" else ()
    for index, mount in enumerate(mounts):
        holder = next((other for other in reversed(mounts[:index]) if within(mount.path, other.path)), None)
        if mount.type == "hidden" and holder and holder.type == "host" and holder.writable:
            message = f"{mount.path} is uncovered if the host replaces it while the workload runs"
            yield Problem(
                message, f"make {holder.path} read-only or an overlay, or use the userspace engine", mount.origin
            )
