"""The arguments that the host engine refuses although the policy allows their call."""

import errno
import itertools
import operator
from collections.abc import Iterator

from liteshield.compiler.host.network import network_facts
from liteshield.compiler.plan import CallRule, Check, Plan, Verdict
from liteshield.policy.catalogue import catalogue
from liteshield.policy.host_catalogue import Guard, host_catalogue
from liteshield.policy.models import ConditionalSyscall

_WORD = 0xFFFFFFFF
_OPEN_FLAGS = {"open": 1, "openat": 2}
# O_CREAT and __O_TMPFILE. Without one of them the mode is whatever the register held.
_CREATING = (0o100, 0o20000000)


def active_guards(plan: Plan) -> list[Guard]:
    """Those that apply to the plan, with the values that its policy admits taken out."""
    held = {name for name, _ in plan.capabilities}
    lasting = any(mount.writable and mount.type in ("host", "overlay") for mount in plan.mounts)
    facts = {None, *network_facts(plan), *(["lasting"] if lasting else [])}
    return [
        _lifted(guard, plan) for guard in host_catalogue().guards if guard.needs in facts and guard.unless not in held
    ]


def admitted_values(guard: Guard, plan: Plan) -> set[int]:
    """Of the values that the guard would refuse, those that `allow` names."""
    named = {
        check.value & guard.mask
        for entry, _ in plan.named_arguments
        for check in entry.args
        if guard.lifts and (check.index, check.op) == (guard.position, "eq") and _is_about(entry, guard)
    }
    return named - set(guard.values) if guard.values_pass else named & set(guard.values)


def _is_about(entry: ConditionalSyscall, guard: Guard) -> bool:
    """A number means something else in each socket family: IP's protocol 6 is TCP, and netlink's configures IPsec."""

    def admits(position: int, value: int) -> bool:
        checks = (check for check in entry.args if check.index == position)
        return all(getattr(operator, check.op)(value & check.mask, check.value) for check in checks)

    return entry.name == guard.call and all(any(admits(at, value) for value in values) for at, values in guard.when)


def _lifted(guard: Guard, plan: Plan) -> Guard:
    return guard._replace(values=tuple(sorted(set(guard.values) ^ admitted_values(guard, plan))))


def guard_rules(guard: Guard) -> Iterator[CallRule]:
    refused: list[tuple[Check, ...]] = [(Check(guard.position, "eq", guard.mask, value),) for value in guard.values]
    if guard.values_pass:
        refused = [tuple(Check(guard.position, "ne", guard.mask, value) for value in guard.values)]
    premises = [[Check(position, "eq", _WORD, value) for value in values] for position, values in guard.when]
    if guard.call in _OPEN_FLAGS and guard.position == _OPEN_FLAGS[guard.call] + 1:
        premises.append([Check(guard.position - 1, "eq", flag, flag) for flag in _CREATING])
    number = catalogue().syscalls[guard.call].number
    verdict: Verdict
    if guard.probe:
        verdict, error = "absent", getattr(errno, guard.error or "ENOSYS")
    elif guard.error:
        verdict, error = "withheld", getattr(errno, guard.error)
    else:
        verdict, error = "refused", errno.EPERM
    for premise, checks in itertools.product(itertools.product(*premises), refused):
        yield CallRule(number, verdict, (*premise, *checks), guard.why, _hint(guard), error)


def _hint(guard: Guard) -> str:
    if guard.unless:
        return f"add {guard.unless} to `capabilities`, if the workload may have it"
    if guard.lifts:
        return f"add {{name: {{syscall}}, args: [{{index: {guard.position}, op: eq, value: N}}]}} to syscalls.allow"
    return "no policy can allow these arguments"
