"""Adds to a plan what depends on how it is launched, with the host calls that this takes and no others."""

from collections.abc import Sequence
from dataclasses import replace

from liteshield.compiler.host_interface import GUEST, SUPERVISOR
from liteshield.compiler.mounts import file_facts
from liteshield.compiler.plan import Filter, Plan
from liteshield.errors import LiteShieldError
from liteshield.policy.catalogue import catalogue
from liteshield.policy.host_catalogue import host_catalogue

CGROUP_LIMITS = ("memory", "cpus", "pids")
_SHORT_CUTS = ("fcntl", "ftruncate", "utimensat")


def with_cgroups(plan: Plan) -> Plan:
    """The launcher removes the cgroups that the plan's limits need, if there are any."""
    return _with_facts(plan, "cgroup") if any(map(plan.limit, CGROUP_LIMITS)) else plan


def with_futex_hash(plan: Plan) -> Plan:
    """The runtime sizes each process's futex hash, if the plan says so."""
    return _with_facts(plan, "futex_hash") if plan.scheduling and plan.scheduling.futex_slots else plan


def with_report(plan: Plan, path: str) -> Plan:
    """The launcher writes a report to `path`, and counts usage in a cgroup if it can make one."""
    return _with_facts(replace(plan, report=path), "cgroup", "report")


def with_opened_ports(plan: Plan, binder: int) -> Plan:
    """A container's net service gets its ports from the socket `binder`, as the workload listens on them."""
    assert plan.container
    return _with_facts(replace(plan, container=plan.container._replace(binder=binder)), "publish", "publish_udp")


def with_debugger(plan: Plan, connection: int) -> Plan:
    """The monitor talks to GDB over `connection`, a descriptor that the launcher inherits."""
    return _with_facts(replace(plan, debugger=connection), "debugger")


def with_passed(plan: Plan, descriptors: Sequence[int]) -> Plan:
    """The workload gets these under their own numbers, and uses them as it does the standard streams."""
    return _with_facts(replace(plan, passed=tuple(descriptors)), "passed_fds") if descriptors else plan


def with_trace(plan: Plan) -> Plan:
    """The runtime prints each syscall, with a host call that it always has."""
    if plan.engine == "host":
        message = "--trace cannot follow the host engine, whose syscalls go straight to the kernel"
        raise LiteShieldError(message, "trace it with --engine userspace or --engine kvm")
    return replace(plan, traces=True)


def as_gateway(plan: Plan) -> Plan:
    """Net takes its clients from the link to the workload's sandbox."""
    return _with_facts(replace(plan, is_gateway=True), "is_gateway")


def with_changes(plan: Plan) -> Plan:
    """Fs repeats what the runtime changes in an overlay on the disk."""
    return _with_facts(plan, "changes")


def managed(plan: Plan) -> Plan:
    """The services take live updates from the process that starts the sandbox, and the kernel keeps every tmpfs."""
    facts = file_facts(plan.mounts, has_users=bool(plan.user or plan.users), is_managed=True)
    asked = {name for operation in plan.operations if operation.service == "fs" for name in operation.host}

    def revised(process: Filter) -> Filter:
        if process.table:
            return process
        rules = [rule for rule in process.rules if rule.needs != "private"]
        if process.process == GUEST:
            # No filter can be narrowed later, so the guest gets no call that is only a short cut for a request.
            rules = [rule for rule in rules if rule.name not in _SHORT_CUTS]
        elif process.process == "fs":
            known = catalogue().host_rules["fs"].values()
            rules += [rule for rule in known if rule.needs in facts and (rule.always or rule.name in asked)]
        return process._replace(rules=tuple(dict.fromkeys(rules)))

    return _with_facts(replace(plan, filters=tuple(map(revised, plan.filters))), "manager")


def _with_facts(plan: Plan, *facts: str) -> Plan:
    filters = []
    for process in plan.filters:
        known = host_catalogue() if plan.engine == "host" and process.process != SUPERVISOR else catalogue()
        added = (rule for rule in known.host_rules.get(process.process, {}).values() if rule.needs in facts)
        filters.append(process._replace(rules=tuple(dict.fromkeys((*process.rules, *added)))))
    return replace(plan, filters=tuple(filters))
