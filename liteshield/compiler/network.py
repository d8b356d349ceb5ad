"""Checks a policy's published ports and destinations against its network mode, and the ports against each other."""

from collections.abc import Sequence

from liteshield.compiler.plan import Door, Mount
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.destinations import Destination
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.values import PublishedPort


def plan_ports(policy: MergedPolicy) -> tuple[tuple[PublishedPort, Origin], ...]:
    taken: dict[str, Origin] = {}
    for port, origin in policy.publish.items():
        endpoint = port.host_endpoint
        if policy.network_mode == "none":
            where = policy.network_origin or "the default"
            hint = "set network.mode to proxy, or drop inherited ports with `replace: [network.publish]`"
            raise LiteShieldError(f"{endpoint} is published, but the network mode is none ({where})", hint, origin)
        if endpoint in taken:
            hint = "choose another host port, or drop inherited ports with `replace: [network.publish]`"
            raise LiteShieldError(f"{endpoint} is already published ({taken[endpoint]})", hint, origin)
        taken[endpoint] = origin
    return tuple(sorted(policy.publish.items(), key=lambda entry: (*entry[0], entry[0].protocol)))


def plan_egress(policy: MergedPolicy) -> tuple[tuple[Destination, Origin], ...]:
    if policy.egress and policy.network_mode == "none":
        destination, origin = next(iter(policy.egress.items()))
        where = policy.network_origin or "the default"
        hint = "set network.mode to proxy, or drop inherited destinations with `replace: [network.allow]`"
        raise LiteShieldError(f"{destination} is allowed, but the network mode is none ({where})", hint, origin)
    return tuple(sorted(policy.egress.items()))


def network_facts(
    mounts: Sequence[Mount],
    publish: Sequence[tuple[PublishedPort, Origin]],
    egress: Sequence[tuple[Destination, Origin]],
    audit: bool,
    door: Door | None = None,
) -> set[str]:
    """The facts of the catalogue's `needs` that concern net. Without any, there is no such service."""
    peer_rules = sum(door.leads_to(destination) for destination, _ in egress) if door else 0
    facts = {
        "publish": any(port.protocol == "tcp" for port, _ in publish),
        "publish_udp": any(port.protocol == "udp" for port, _ in publish),
        "egress": audit or len(egress) > peer_rules,
        "door": door and not door.joins,
        "unix": any(mount.sockets for mount in mounts) or (door and (door.joins or audit or peer_rules)),
    }
    return {fact for fact, holds in facts.items() if holds}
