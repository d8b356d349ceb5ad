"""A plan as plain data: what `liteshield explain --format json` prints."""

from typing import Any

from liteshield.compiler.host.guards import active_guards
from liteshield.compiler.host_interface import GUEST, SUPERVISOR
from liteshield.compiler.network import checks_sites
from liteshield.compiler.plan import Mount, Plan, RequestRule
from liteshield.compiler.recovery import recovery_calls
from liteshield.policy.command import plain_command
from liteshield.policy.kernel_settings import spell_cpus
from liteshield.policy.models import SecretWord


def explain(plan: Plan) -> dict[str, Any]:
    """The plan's classes, mounts, ports and host interface. Environment values are left out, as they may be secret."""
    calls = {process.process: process.calls for process in plan.filters}
    return {
        "policy_digest": plan.digest,
        "engine": plan.engine,
        "command": plain_command(plan.command),
        "workdir": plan.workdir,
        "user": plan.user and plan.user[0],
        "users": [user for user, _ in plan.users],
        "hostname": plan.hostname,
        "umask": plan.umask,
        "environment": [name for name, _ in plan.environment],
        "secrets": [
            secret._asdict() | {"path": secret.path if secret in plan.secrets else None, "origin": str(secret.origin)}
            for secret in plan.all_secrets
        ],
        "resources": {limit.name: limit.amount for limit in plan.limits},
        "capabilities": [name for name, _ in plan.capabilities],
        "sysctls": {name: value for name, value, _ in plan.sysctls},
        "scheduling": scheduling_settings(plan),
        "services": {f"{setting.service}.{setting.key}": setting.value for setting in plan.settings},
        "filesystem": [_mount(mount, plan) for mount in plan.mounts],
        "network": {
            "mode": plan.network_mode,
            "tap": plan.tap and plan.tap._asdict() | {"origin": str(plan.tap.origin)},
            "publish": [
                port._asdict() | {"protocol": port.protocol, "origin": str(origin)} for port, origin in plan.publish
            ],
            "allow": [
                {
                    "destination": str(destination),
                    "origin": str(origin),
                    "checks_sites": checks_sites(plan, destination),
                }
                for destination, origin in plan.egress
            ],
            "http": list(map(_request_rule, plan.request_rules)),
            "upstream": plan.upstream and {"proxy": plan.upstream[0], "origin": str(plan.upstream[1])},
        },
        "syscalls": _syscalls(plan),
        "host_interface": {
            "guest": calls.pop(GUEST),
            "supervisor": calls.pop(SUPERVISOR),
            "services": calls,
            "union": plan.host_interface,
            **({"recovery": recovery} if (recovery := recovery_calls(plan)) else {}),
            **({"gateway": gateway_calls(plan)} if plan.gateway else {}),
        },
    }


def gateway_calls(plan: Plan) -> list[str]:
    """The host interface of the gateway's own sandbox."""
    from liteshield.compiler.gateway_sandbox import confinement_of

    return confinement_of(plan).host_interface


def _request_rule(rule: RequestRule) -> dict[str, object]:
    """A header's plain text is left out, like a variable's."""
    return {
        "host": str(rule.host),
        "tls": rule.uses_tls,
        "methods": rule.methods and list(rule.methods),
        "paths": rule.paths and list(rule.paths),
        "headers": {
            name: value.model_dump() if isinstance(value, SecretWord) else None for name, value in rule.headers
        },
        "ca": rule.ca,
        "origin": str(rule.origin),
    }


def scheduling_settings(plan: Plan) -> dict[str, object]:
    """The keys that the policy sets."""
    if not (chosen := plan.scheduling):
        return {}
    settings = chosen._asdict() | {"cpus": spell_cpus(chosen.cpus) or None, "origin": None}
    return {key: value for key, value in settings.items() if value is not None}


def guard_reasons(plan: Plan) -> dict[str, list[str]]:
    """For each reason that the host engine refuses some arguments, the allowed calls that it concerns."""
    served = {decision.syscall.name for decision in plan.decisions if decision.served}
    reasons: dict[str, set[str]] = {}
    for guard in active_guards(plan) if plan.engine == "host" else ():
        if guard.call in served and (guard.values or guard.values_pass):
            reasons.setdefault(guard.why, set()).add(guard.call)
    return {why: sorted(calls) for why, calls in reasons.items()}


def _mount(mount: Mount, plan: Plan) -> dict[str, object]:
    described: dict[str, object] = {
        "path": mount.path,
        "type": "view" if mount.type == "generated" else mount.type,
        "mode": "rw" if mount.writable else "ro",
        "origin": str(mount.origin),
    }
    if mount.type == "host":
        described["source"] = mount.data
        described["consistency"] = "cached" if mount.cached else "strict"
        described["access"] = "delegated" if mount.delegated else "direct"
        described["optional"] = mount.optional
        described["sockets"] = mount.sockets
        described["exclusive"] = mount.exclusive
        described["create"] = mount.create
    if mount.type in ("host", "overlay"):
        described["hide"] = list(mount.hide)
    if mount.type in ("overlay", "image", "ext2"):
        described["source"] = mount.data
    for plugin in (plugin for plugin in plan.plugins if plugin.path == mount.path):
        described["source"] = mount.data or None
        described["program"] = plugin.program
        described["arguments"] = list(plugin.arguments)
        described["host_calls"] = list(plugin.host_calls)
    if mount.type == "image":
        image = next(image for image in plan.images if image.path == mount.path)
        described |= {"tag": image.tag, "entrypoint": image.keeps_entrypoint, "accounts": image.lists_accounts}
    if mount.type == "generated":
        described["generate"] = mount.data
    if mount.size:
        described["cache" if mount.type == "ext2" else "size"] = mount.size
    return described


def _syscalls(plan: Plan) -> dict[str, object]:
    decisions = sorted(plan.decisions, key=lambda decision: decision.syscall.name)
    served = [decision.syscall for decision in decisions if decision.served]
    unserved = [decision for decision in decisions if not decision.served]
    return {
        "delegable": [call.name for call in served if call.kind == "delegable"],
        "non_delegable": [call.name for call in served if call.kind == "non-delegable"],
        "blocked": [decision.syscall.name for decision in unserved],
        "unsupported": [decision.syscall.name for decision in unserved if not decision.refusal],
        "allowed_without_effect": [
            decision.syscall.name for decision in unserved if decision.allowed_at and decision.syscall.kind == "blocked"
        ],
        "advisory": {decision.syscall.name: decision.advisory for decision in decisions if decision.advisory},
        "conditions": [
            {
                "effect": condition.effect,
                "name": decision.syscall.name,
                "args": list(map(dict, condition.entry.args)),
                "origin": str(condition.origin),
            }
            for decision in decisions
            for condition in decision.conditions
        ],
        "guards": [{"reason": why, "calls": calls} for why, calls in guard_reasons(plan).items()],
        "on_violation": plan.on_violation,
    }
