"""Compiles a merged policy into a plan. It looks at nothing on the host, so a plan can be made anywhere."""

from liteshield.compiler.advisory import mark_advisory
from liteshield.compiler.decisions import decide
from liteshield.compiler.host_interface import permitted_operations, plan_filters
from liteshield.compiler.mounts import plan_mounts
from liteshield.compiler.network import plan_ports
from liteshield.compiler.plan import Plan
from liteshield.policy.merging import MergedPolicy


def compile_policy(policy: MergedPolicy) -> Plan:
    """Raises `LiteShieldError` if the policy contradicts itself."""
    mounts = plan_mounts(policy)
    ports = plan_ports(policy)
    decisions = decide(policy)
    served = [decision.syscall for decision in decisions if decision.served]
    operations = permitted_operations(served)
    facts = {"writable"} if any(mount.writable for mount in mounts) else set()
    filters = plan_filters(served, operations, facts, policy.on_violation, with_net=bool(ports))
    return Plan(
        engine=policy.engine,
        command=policy.command,
        environment=tuple(sorted(policy.environment.items())),
        workdir=policy.workdir,
        hostname=policy.hostname,
        mounts=mounts,
        network_mode=policy.network_mode,
        network_origin=policy.network_origin,
        publish=ports,
        on_violation=policy.on_violation,
        decisions=mark_advisory(decisions, operations, filters),
        operations=operations,
        filters=filters,
    )
