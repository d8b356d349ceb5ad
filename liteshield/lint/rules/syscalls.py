"""Syscall lists that will break a program, or that do not mean what they say."""

from collections.abc import Iterator

from liteshield.compiler.arguments import outcomes
from liteshield.lint.rule import Problem, Subject, rule
from liteshield.policy.catalogue import catalogue

_RARELY_SEEN = {
    "restart_syscall": "the kernel resumes a sleep with it after a stop",
    "rt_sigreturn": "every signal handler returns through it",
}


def _refused(subject: Subject, name: str, why: str) -> Iterator[Problem]:
    for decision in subject.plan.decisions:
        if decision.syscall.name == name and (refusal := decision.refusal):
            hint = refusal.hint.replace("{syscall}", name)
            yield Problem(f"the policy refuses {name}, and {why}", hint, refusal.origin)


@rule("cannot-exit", "error", "exit_group is refused, so the policy cannot be run")
def cannot_exit(subject: Subject) -> Iterator[Problem]:
    return _refused(subject, "exit_group", "no program can end without it")


@rule("missing-essential-syscall", "warning", "restart_syscall or rt_sigreturn is refused")
def missing_essential_syscall(subject: Subject) -> Iterator[Problem]:
    """A calm run never shows that."""
    for name, why in _RARELY_SEEN.items():
        yield from _refused(subject, name, why)


@rule("unserved-syscall", "warning", "A call is allowed by name, and the engine cannot serve it")
def unserved_syscall(subject: Subject) -> Iterator[Problem]:
    """Calls that libraries only probe, such as `rseq`, are exempt."""
    served = {decision.syscall.name: decision.syscall for decision in subject.plan.decisions}
    for entry, origin in subject.policy.allow.items():
        call = served.get(entry if isinstance(entry, str) else entry.name)
        # Libraries expect a probe to fail.
        if call and call.support == "none" and not call.probe:
            outcome = "always refuses it" if call.kind == "blocked" else "answers it with ENOSYS"
            message = f"{call.name} is allowed, but the {subject.plan.engine} engine {outcome}"
            yield Problem(message, "remove it, and check that the program works without it", origin)


@rule("allowed-and-blocked", "warning", "An entry of allow has no effect, because block beats it")
def allowed_and_blocked(subject: Subject) -> Iterator[Problem]:
    """Blocking what an extended file allows is fine."""
    policy, expand = subject.policy, catalogue().expand
    blocked = {
        name: blocked_at
        for entry, blocked_at in policy.block.items()
        if isinstance(entry, str)
        for name in expand(entry)
    }
    for entry, origin in policy.allow.items():
        names = expand(entry if isinstance(entry, str) else entry.name)
        blocked_at = policy.block.get(entry) or (blocked[names[0]] if all(name in blocked for name in names) else None)
        # Blocking what an extended file allows is how a policy is tightened.
        if blocked_at and origin.file in (blocked_at.file, subject.layer.origin().file):
            yield Problem(
                f"{entry} is allowed, and also blocked ({blocked_at})", "block wins; remove one of the two", origin
            )


@rule("impossible-condition", "error", "No arguments can pass all the checks of an entry")
def impossible_condition(subject: Subject) -> Iterator[Problem]:
    for entry, origin in (*subject.policy.allow.items(), *subject.policy.block.items()):
        if not isinstance(entry, str) and outcomes([entry]) == {0}:
            hint = "the checks of one entry must all hold; write one entry for each alternative"
            yield Problem(f"no call matches {entry}", hint, origin)
