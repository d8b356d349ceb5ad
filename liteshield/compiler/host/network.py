"""The host engine's outside network."""

from collections.abc import Mapping, Sequence

from liteshield.compiler.plan import CallRule, Plan
from liteshield.errors import LiteShieldError


def check_network(plan: Plan) -> None:
    if plan.network_mode == "stack":
        message = "the host engine has no network stack but the kernel's"
        raise LiteShieldError(message, "set engine: userspace, or another network.mode", plan.network_origin)
    for entry, origin in (*plan.publish, *plan.egress):
        raise LiteShieldError(f"the host engine has no outside network for {entry}", "set engine: userspace", origin)


def network_facts(plan: Plan) -> set[str]:
    """Those that the `needs` of a guard or of a host call can name."""
    return {"door"} if plan.door else set()


def socket_rules(plan: Plan) -> Mapping[str, Sequence[CallRule]]:
    """By syscall, the rules that send a call to the monitor once the policy has let it pass."""
    del plan
    return {}
