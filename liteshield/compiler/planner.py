"""Compiles a merged policy into a plan. It looks at nothing on the host, so a plan can be made anywhere."""

import os
from dataclasses import replace

from liteshield.compiler.advisory import mark_advisory
from liteshield.compiler.decisions import decide
from liteshield.compiler.digest import policy_digest
from liteshield.compiler.engines import check_engine
from liteshield.compiler.gateway import plan_gateway, with_gateway
from liteshield.compiler.host.planner import decide_for_host, with_host_filters
from liteshield.compiler.host_interface import permitted_operations, plan_filters
from liteshield.compiler.launching import with_cgroups, with_futex_hash
from liteshield.compiler.mounts import file_facts, plan_images, plan_mounts, watch_facts
from liteshield.compiler.network import network_facts, plan_egress, plan_ports, plan_tap, switch_facts
from liteshield.compiler.plan import Decision, Limit, Mount, Plan, link_of
from liteshield.compiler.plugins import with_plugins
from liteshield.compiler.scheduling import keep_to_cpus, plan_scheduling
from liteshield.compiler.secrets import plan_secrets
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.command import program_of
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.root_image import root_image
from liteshield.system import host_facts

MAX_USERS = 63


def compile_policy(policy: MergedPolicy) -> Plan:
    """Raises `LiteShieldError` if the policy contradicts itself."""
    plan = compile_without_digest(policy)
    return replace(plan, digest=policy_digest(plan))


def compile_without_digest(policy: MergedPolicy) -> Plan:
    """For a plan that is only looked at, or is yet to be changed."""
    check_engine(policy)
    decisions = decide_for_host(policy) if policy.engine == "host" else decide(policy)
    return _plan(policy, plan_mounts(policy), keep_to_cpus(decisions, policy), audit=False)


def compile_audit(policy: MergedPolicy) -> Plan:
    """The plan under which calls in "@default", writes to host mounts and egress go ahead, and are reported."""
    enforced = compile_policy(policy)
    mounts = tuple(
        mount._replace(writable=True, audited=True) if mount.type in ("host", "image") and not mount.writable else mount
        for mount in enforced.mounts
    )
    decisions = tuple(
        decision._replace(refusal=decision.refusal._replace(enforced=False))
        if decision.refusal and decision.syscall.kind != "blocked"
        else decision
        for decision in enforced.decisions
    )
    return replace(_plan(policy, mounts, decisions, audit=True), digest=enforced.digest)


def _plan(policy: MergedPolicy, mounts: tuple[Mount, ...], decisions: tuple[Decision, ...], audit: bool) -> Plan:
    ports = plan_ports(policy)
    egress = plan_egress(policy)
    tap = plan_tap(policy)
    secrets = plan_secrets(policy)
    gateway = plan_gateway(policy, secrets)
    served = [decision.syscall for decision in decisions if decision.served]
    facts = {
        policy.engine,
        *file_facts(mounts, has_users=bool(policy.user or policy.users or root_image(policy.filesystem))),
        *watch_facts(mounts, served),
        *network_facts(mounts, ports, egress, audit, link=link_of(policy.network_mode, tap), has_gateway=bool(gateway)),
        *switch_facts(policy.engine, policy.network_mode),
    }
    if policy.engine == "userspace" and not host_facts.offers_fsgsbase():
        facts.add("no_fsgsbase")
    operations = permitted_operations(served, facts)
    filters = plan_filters(served, operations, facts, policy.on_violation)
    plan = Plan(
        engine=policy.engine,
        command=policy.command,
        environment=tuple(sorted(policy.environment.items())),
        workdir=policy.workdir,
        hostname=policy.hostname,
        umask=policy.umask,
        mounts=mounts,
        network_mode="proxy" if audit and policy.network_mode == "none" else policy.network_mode,
        network_origin=policy.network_origin,
        publish=ports,
        on_violation=policy.on_violation,
        decisions=mark_advisory(decisions, operations, filters),
        operations=operations,
        filters=filters,
        egress=egress,
        tap=tap,
        gateway=gateway,
        upstream=(policy.upstream, policy.upstream_origin) if policy.upstream else None,
        workload=os.path.basename(program_of(policy.command)) or policy.hostname,
        audit=audit,
        limits=tuple(Limit(name, *stated) for name, stated in sorted(policy.resources.items())),
        secrets=tuple(secret for secret in secrets if not gateway or secret not in gateway.secrets),
        user=(policy.user, policy.user_origin) if policy.user else None,
        users=_users(policy),
        images=plan_images(policy),
        leaves_workdir=bool(root_image(policy.filesystem)) and not policy.states_workdir,
        scheduling=plan_scheduling(policy),
        capabilities=tuple(sorted(policy.capabilities.items())),
        sysctls=tuple((name, *stated) for name, stated in sorted(policy.sysctls.items())),
        watches_files=policy.watch_files,
    )
    plan = with_gateway(plan, policy)
    if policy.engine == "host":
        named = tuple((entry, origin) for entry, origin in policy.allow.items() if not isinstance(entry, str))
        plan = with_host_filters(replace(plan, named_arguments=named))
    return with_futex_hash(with_cgroups(with_plugins(plan, policy)))


def _users(policy: MergedPolicy) -> tuple[tuple[str, Origin], ...]:
    users = tuple((user, origin) for user, origin in policy.users.items() if user != policy.user)
    if len(users) > MAX_USERS:
        raise LiteShieldError(f"`users` takes at most {MAX_USERS} entries", "remove some", users[MAX_USERS][1])
    return users
