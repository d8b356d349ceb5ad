"""What the host engine makes of a policy's syscalls, and the filters of its processes."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from liteshield.compiler.bpf import compile_filter
from liteshield.compiler.decisions import decide
from liteshield.compiler.host.network import check_network, network_facts
from liteshield.compiler.host.support import check_mounts
from liteshield.compiler.host.table import syscall_table
from liteshield.compiler.host_interface import GUEST, SUPERVISOR
from liteshield.compiler.plan import Decision, Filter, Plan
from liteshield.policy.catalogue import HostRule, Syscall, catalogue
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.policy.merging import MergedPolicy

_GRANT = 'name {syscall} in syscalls.allow, beside "@default", if the workload may have it'
_ONLY_EMULATED = "The other engines emulate it, and here it would reach the kernel"
_GOES_AHEAD = ("allowed", "watched", "socket")


def decide_for_host(policy: MergedPolicy) -> tuple[Decision, ...]:
    """Every call that is not blocked is the kernel's, but a grantable one only if the policy names it."""
    grantable = host_catalogue().grantable
    named = grantable & {entry if isinstance(entry, str) else entry.name for entry in policy.allow}

    def as_served(call: Syscall) -> Syscall:
        if call.kind == "blocked" and call.name not in named:
            return call
        if call.name in grantable - named or call.name in host_catalogue().only_emulated:
            return call._replace(kind="blocked", service="", groups=(), support="none", reason=_ONLY_EMULATED)
        return call._replace(kind="non-delegable", service="kernel", support="full")

    return tuple(
        decision._replace(refusal=decision.refusal._replace(hint=_GRANT), allowed_at=None)
        if decision.refusal and decision.syscall.kind == "blocked" and decision.syscall.name in grantable
        else decision
        for decision in decide(policy, map(as_served, catalogue().syscalls.values()))
    )


def with_host_filters(plan: Plan) -> Plan:
    """Derives all filters but the launcher's from the rest of the plan, and refuses what this engine cannot do."""
    check_mounts(plan)
    check_network(plan)
    table = syscall_table(plan)
    facts = network_facts(plan) | ({"watch"} if any(rule.verdict == "watched" for rule in table) else set())
    trusted = [trusted_filter(process, facts) for process in host_catalogue().host_rules]
    guest = Filter(GUEST, (), plan.on_violation, table)
    guest = guest._replace(rules=tuple(_reachable(guest)))
    compile_filter(guest)  # So that `lint` too finds a table that is too long.
    supervisor = next(process for process in plan.filters if process.process == SUPERVISOR)
    return replace(
        plan,
        decisions=tuple(decision._replace(advisory="") for decision in plan.decisions),
        operations=(),
        filters=(guest, *trusted, supervisor),
    )


def trusted_filter(process: str, facts: Collection[str]) -> Filter:
    rules = host_catalogue().host_rules[process].values()
    return Filter(process, tuple(rule for rule in rules if rule.needs is None or rule.needs in facts), "kill")


def _reachable(guest: Filter) -> Iterator[HostRule]:
    """The table says which arguments pass. No alternatives stand for that here, and an empty one for all."""
    passing = {rule.number for rule in guest.table if rule.verdict in _GOES_AHEAD}
    checked = {rule.number for rule in guest.table if rule.verdict not in (*_GOES_AHEAD, "audited")}
    for call in catalogue().syscalls.values():
        if call.number in passing:
            alternatives = () if call.number in checked else ((),)
            yield HostRule(call.name, call.name, call.number, "The policy allows it", False, None, alternatives)
