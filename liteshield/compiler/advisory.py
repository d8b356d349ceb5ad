"""Finds the refusals that only the runtime upholds.

The runtime lives inside the guest, so a hostile program can go round it. A refusal binds such a program only if it
also closes something outside: a call in the guest's filter, or a request that a service accepts.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence

from liteshield.compiler.host_interface import GUEST
from liteshield.compiler.plan import Decision, Filter
from liteshield.policy.catalogue import Operation, Syscall, catalogue

_IN_GUEST = "it is answered inside the guest"
_CONDITIONS = "its arguments are checked inside the guest"
_ALWAYS_OPEN = "what it needs stays open under every policy"


def mark_advisory(
    decisions: Sequence[Decision], operations: Sequence[Operation], filters: Sequence[Filter]
) -> tuple[Decision, ...]:
    guest = next(process for process in filters if process.process == GUEST)
    users: defaultdict[str, list[str]] = defaultdict(list)
    for call in (decision.syscall for decision in decisions if decision.served):
        for name in (*call.host, *call.operations):
            users[name].append(call.name)
    gates = [(rule.name, rule.always) for rule in guest.rules]
    gates += [(operation.name, operation.always or bool(operation.needs)) for operation in operations]
    # Each open host call and operation, with the allowed syscalls that keep it open: none if it is always open.
    needed_by = {name: [] if always else users[name] for name, always in gates}
    return tuple(
        decision._replace(advisory=_way_round(decision, needed_by))
        if (decision.refusal or decision.conditions) and decision.syscall.support != "none"
        else decision
        for decision in decisions
    )


def _way_round(decision: Decision, needed_by: dict[str, list[str]]) -> str:
    call = decision.syscall
    if decision.conditions:
        return _CONDITIONS
    if call.service in ("runtime", "net"):
        return _IN_GUEST
    gates = _gates(call)
    still_open = [needed_by[gate] for gate in gates if gate in needed_by]
    if not gates or not all(still_open):
        return _ALWAYS_OPEN
    if not still_open:
        return ""
    return f"what it needs stays open for {', '.join(sorted({name for names in still_open for name in names}))}"


@functools.cache
def _gates(call: Syscall) -> list[str]:
    """The host calls and operations that give the call's effect. None, if those that are always open are enough."""
    known = catalogue()
    itself = [call.name] if call.name in known.host_rules[GUEST] else []
    if call.kind == "non-delegable":
        return itself or list(call.host)
    if not any(known.operations[name].service == call.service for name in call.operations):
        return []
    return [*itself, *call.host, *call.operations]
