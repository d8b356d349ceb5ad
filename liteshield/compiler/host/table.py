"""The workload's syscall table: for each call a list of rules, of which the first that matches decides."""

import errno
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from liteshield.compiler.host.guards import active_guards, guard_rules
from liteshield.compiler.host.network import socket_rules
from liteshield.compiler.plan import CallRule, Check, Condition, Decision, Plan, Verdict
from liteshield.compiler.widths import narrowed
from liteshield.policy.host_catalogue import host_catalogue

_WRITING_FLAGS = 0o1103  # O_WRONLY, O_RDWR, O_CREAT and O_TRUNC


def syscall_table(plan: Plan) -> tuple[CallRule, ...]:
    """Ordered by number. Each call's last rule has no checks."""
    guards: defaultdict[str, list[CallRule]] = defaultdict(list)
    for guard in active_guards(plan):
        guards[guard.call] += guard_rules(guard)
    decisions = {decision.syscall.name: decision for decision in plan.decisions}
    sockets = socket_rules(plan)
    table: list[CallRule] = []
    for name, decision in sorted(decisions.items(), key=lambda item: item[1].syscall.number):
        passing = [*sockets.get(name, ()), *_watching(plan, decision), CallRule(decision.syscall.number, "allowed")]
        table += _until_settled(_rules(plan, decision, decisions, guards[name], passing))
    return tuple(table)


def _rules(
    plan: Plan, decision: Decision, decisions: Mapping[str, Decision], guards: list[CallRule], passing: list[CallRule]
) -> Iterator[CallRule]:
    call, refusal = decision.syscall, decision.refusal
    error = errno.ENOSYS if call.probe else errno.EPERM
    if refusal and refusal.enforced:
        is_silent = call.probe and not refusal.explicit
        yield CallRule(call.number, "absent" if is_silent else "refused", (), refusal.cause, refusal.hint, error)
    # Its arguments would get round whatever the policy says about the call whose work it does.
    if call.through and _is_restricted(decisions[call.through], plan):
        yield CallRule(call.number, "absent")
    yield from guards
    if refusal and (refusal.explicit or not call.probe):
        yield CallRule(call.number, "audited", (), refusal.cause, refusal.hint)
    violation: Verdict = "audited" if plan.audit else "refused"
    allowing = [condition for condition in decision.conditions if condition.effect == "allow"]
    for condition in decision.conditions:
        if condition.effect == "block":
            yield CallRule(call.number, violation, _checks(condition), condition.cause, condition.hint, error)
    for condition, rule in itertools.product(allowing, passing):
        yield rule._replace(checks=(*_checks(condition), *rule.checks))
    if allowing:
        yield CallRule(call.number, violation, (), allowing[-1].cause, allowing[-1].hint, error)
    yield from passing


def _is_restricted(decision: Decision, plan: Plan) -> bool:
    return decision.refusal.enforced if decision.refusal else bool(decision.conditions) and not plan.audit


def _until_settled(rules: Iterable[CallRule]) -> Iterator[CallRule]:
    for rule in rules:
        yield rule
        if not rule.checks and rule.verdict != "audited":
            return


def _watching(plan: Plan, decision: Decision) -> Iterator[CallRule]:
    if not (plan.audit or plan.watches_files):
        return
    call, watched = decision.syscall, host_catalogue().watched
    if call.name in watched["change"] or (plan.audit and call.name in (*watched["look"], *watched["opens"])):
        yield CallRule(call.number, "watched")
    elif call.name in watched["opens"]:
        yield CallRule(call.number, "watched", (Check(watched["opens"][call.name], "ne", _WRITING_FLAGS, 0),))


def _checks(condition: Condition) -> tuple[Check, ...]:
    return tuple(narrowed(condition.entry.name, check) for check in condition.entry.args)
