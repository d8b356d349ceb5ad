"""The host engine's outside network."""

from collections.abc import Mapping, Sequence

from liteshield.compiler.plan import CallRule, Plan
from liteshield.errors import LiteShieldError
from liteshield.policy.catalogue import catalogue
from liteshield.policy.destinations import HOST_NAME

SWITCHED_CALLS = ("connect", "bind", "listen", "getsockname", "getpeername")
LISTENER_METADATA = "liteshield-switch/1"
"""By which `liteshield switch` knows a profile that notifies those calls and has the guards of the fact `switch`."""


def check_network(plan: Plan) -> None:
    if plan.network_mode == "stack":
        message = "the host engine has no network stack but the kernel's"
        raise LiteShieldError(message, "set engine: userspace, or another network.mode", plan.network_origin)
    for destination, origin in plan.egress:
        if destination.is_on_own_loopback:
            hint = f"set engine: userspace, or allow host:{destination.first_port} and connect to {HOST_NAME}"
            raise LiteShieldError(f"the host engine does not serve {destination}", hint, origin)


def network_facts(plan: Plan) -> set[str]:
    """Those that the `needs` of a guard or of a host call can name. The catalogue describes them."""
    crosses = bool(plan.publish or plan.egress or plan.audit or plan.peer_socket or plan.gateway)
    notified = _notified_calls(plan)
    facts = {
        "sockets": crosses or any(each.syscall.name in notified and not each.refusal for each in plan.decisions),
        "relays": crosses or plan.network_mode == "switch",
        "switch": plan.network_mode == "switch",
        "fenced": plan.network_mode == "switch",
        "peer_socket": plan.peer_socket,
        "gateway": plan.gateway,
    }
    return {fact for fact, holds in facts.items() if holds}


def container_facts(plan: Plan) -> set[str]:
    """Those of the process that serves a container in the broker's place."""
    return {"sockets", "relays", "container", *(["switch", "stand_ins"] if plan.network_mode == "switch" else [])}


def socket_rules(plan: Plan) -> Mapping[str, Sequence[CallRule]]:
    """By syscall, the rules that send a call to the broker once the policy has let it pass."""
    return {name: [CallRule(catalogue().syscalls[name].number, "socket")] for name in _notified_calls(plan)}


def _notified_calls(plan: Plan) -> Sequence[str]:
    if plan.network_mode == "switch":
        return SWITCHED_CALLS
    waits_for_listeners = plan.publish or (plan.peer_socket and plan.peer_socket.joins)
    return ("connect", "bind", *(["listen"] if waits_for_listeners else []))
