"""Derives each process's host calls from the syscalls that the policy allows."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from liteshield.compiler.plan import PLUGIN, Filter
from liteshield.policy.catalogue import Operation, Syscall, catalogue
from liteshield.policy.models import OnViolation

GUEST = "guest"
NET = "net"
NAT = "carrier"
SUPERVISOR = "supervisor"

# The processes that run only if the plan has one of these facts.
_RUNS_WITH = {
    PLUGIN: frozenset[str](),  # Each has a filter of its own.
    NET: frozenset({"publish", "publish_udp", "egress", "peer_socket", "unix", "stack", "gateway"}),
    NAT: frozenset({"nat_publish", "nat_publish_udp", "nat_egress"}),
}


def permitted_operations(served: Sequence[Syscall], facts: Collection[str]) -> tuple[Operation, ...]:
    asked = {name for call in served for name in call.operations}
    return tuple(
        operation
        for name, operation in catalogue().operations.items()
        if operation.always or name in asked or operation.needs in facts
    )


def plan_filters(
    served: Sequence[Syscall],
    operations: Sequence[Operation],
    facts: Collection[str],
    on_violation: OnViolation,
) -> tuple[Filter, ...]:
    """`facts` are those of the plan that a rule's `needs` can name."""
    asked: defaultdict[str, set[str]] = defaultdict(set)
    asked[GUEST].update(name for call in served for name in call.host)
    for operation in operations:
        asked[operation.service].update(operation.host)
    return tuple(
        Filter(
            process,
            tuple(
                rule
                for name, rule in rules.items()
                if (rule.always or name in asked[process]) and (rule.needs is None or rule.needs in facts)
            ),
            # A trusted process that strays from its filter has been subverted.
            on_violation if process == GUEST else "kill",
        )
        for process, rules in catalogue().host_rules.items()
        if process not in _RUNS_WITH or not _RUNS_WITH[process].isdisjoint(facts)
    )
