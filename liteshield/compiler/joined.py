"""The plan of a sandbox that joins a running workload, as a health check does. The workload's own filters stay."""

import functools
from dataclasses import replace

from liteshield.compiler.advisory import mark_advisory
from liteshield.compiler.decisions import decide
from liteshield.compiler.host.planner import decide_for_host, with_host_filters
from liteshield.compiler.host_interface import permitted_operations, plan_filters
from liteshield.compiler.mounts import file_facts, watch_facts
from liteshield.compiler.network import network_facts, switch_facts
from liteshield.compiler.peer_sockets import joining
from liteshield.compiler.plan import STORED_TYPES, Decision, Filter, Plan
from liteshield.policy.catalogue import Operation, Syscall
from liteshield.policy.merging import MergedPolicy


def joined_plan(plan: Plan) -> Plan:
    """It has the workload's files, secrets, environment, user and ways out, under "@default" syscalls."""
    plan = replace(plan, gateway=plan.gateway and plan.gateway._replace(is_running=True))
    if plan.tap:
        # The workload holds the tap, and the host's network is not the one that its rules are about.
        inside = tuple(entry for entry in plan.egress if plan.peer_socket and plan.peer_socket.leads_to(entry[0]))
        plan = replace(plan, tap=None, egress=inside, audit=False)
    if switch_facts(plan.engine, plan.network_mode):
        # A health check or a shell has no use for the speed, and so is not given the wider interface.
        plan = replace(plan, network_mode="proxy")
    facts = {
        plan.engine,
        *file_facts(
            [mount for mount in plan.mounts if mount.type not in STORED_TYPES],
            has_users=bool(plan.user or plan.users),
            is_managed=True,
        ),
        *watch_facts(plan.mounts, _served_by_default()),
        *network_facts(plan.mounts, (), plan.egress, plan.audit, link=plan.link, has_gateway=bool(plan.gateway)),
    }
    decisions, operations, filters = _default_interface(frozenset(facts))
    joined = replace(
        plan,
        publish=(),
        on_violation="errno",
        decisions=decisions,
        operations=operations,
        filters=filters,
        limits=tuple(limit for limit in plan.limits if limit.name == "nofile"),
        report=None,
        scheduling=plan.scheduling and plan.scheduling._replace(futex_slots=None),
        plugins=(),
        settings=(),
    )
    if plan.engine == "host":
        joined = with_host_filters(replace(joined, decisions=_default_for_host(), named_arguments=()))
    peer_socket = plan.peer_socket
    return (
        joining(joined, peer_socket.directory, peer_socket.name, (name for name, _ in peer_socket.peers))
        if peer_socket
        else joined
    )


@functools.cache
def _default_for_host() -> tuple[Decision, ...]:
    return decide_for_host(MergedPolicy(engine="host"))


@functools.cache
def _default_decisions() -> tuple[Decision, ...]:
    return decide(MergedPolicy())


def _served_by_default() -> list[Syscall]:
    return [decision.syscall for decision in _default_decisions() if decision.served]


@functools.cache
def _default_interface(facts: frozenset[str]) -> tuple[tuple[Decision, ...], tuple[Operation, ...], tuple[Filter, ...]]:
    decisions, served = _default_decisions(), _served_by_default()
    operations = permitted_operations(served, facts)
    filters = plan_filters(served, operations, facts, "errno")
    return mark_advisory(decisions, operations, filters), operations, filters
