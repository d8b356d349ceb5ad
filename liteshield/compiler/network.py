"""Checks a policy's published ports and destinations against its network mode, and the ports against each other."""

from collections.abc import Sequence

from liteshield.compiler.plan import Link, Mount, PeerSocket, Plan, Tap
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.destinations import HOST_NAME, Destination
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.models import Engine, NetworkMode
from liteshield.policy.tap import of_family
from liteshield.policy.values import PublishedPort

MAX_HOSTS_PORTS = 64
"""As in native/ipc/shared.h."""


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
    local = [origin for destination, origin in policy.egress.items() if destination.is_on_own_loopback]
    if len(local) > MAX_HOSTS_PORTS:
        message = f"over {MAX_HOSTS_PORTS} ports of the host are to appear on the sandbox's loopback"
        raise LiteShieldError(message, f"write host for some, and connect to {HOST_NAME}", local[MAX_HOSTS_PORTS])
    return tuple(sorted(policy.egress.items()))


def refuse_intermediaries(policy: MergedPolicy) -> None:
    """For a container, whose network is served without a launcher or with its pod's own loopback."""
    for _, origin in policy.http:
        raise LiteShieldError("a container cannot have network.http", "run it with `liteshield run`", origin)
    if policy.upstream:
        hint = "run it with `liteshield run`"
        raise LiteShieldError("a container cannot have network.upstream", hint, policy.upstream_origin)


def plan_tap(policy: MergedPolicy) -> Tap | None:
    if not policy.tap:
        return None
    if policy.network_mode != "stack":
        message = f"a tap is named, but the network mode is {policy.network_mode}"
        hint = "set network.mode to stack, or drop an inherited tap with `replace: [network.tap]`"
        raise LiteShieldError(message, hint, policy.tap_origin)
    tap = Tap(**dict(policy.tap), origin=policy.tap_origin)
    own = [address.partition("/")[0] for address in tap.addresses]
    for port, origin in policy.publish.items():
        usable = of_family(own, port.host_address)
        if not usable or port.host_address not in (*usable, "0.0.0.0", "::"):
            example = port._replace(host_address=(usable or own)[0])
            message = f"{port.host_endpoint} is published, but the tap {tap.name} has no such address"
            raise LiteShieldError(message, f"publish on the sandbox's own, as in {example}", origin)
    for destination, origin in policy.egress.items():
        if destination.kind == "host":
            message = f"{destination} is allowed, but the tap {tap.name} does not lead to the host's loopback"
            raise LiteShieldError(message, "allow the host's address on the tap's network", origin)
    return tap


def network_facts(
    mounts: Sequence[Mount],
    publish: Sequence[tuple[PublishedPort, Origin]],
    egress: Sequence[tuple[Destination, Origin]],
    audit: bool,
    peer_socket: PeerSocket | None = None,
    link: Link | None = None,
    has_gateway: bool = False,
) -> set[str]:
    """The facts of the catalogue's `needs` that concern net. Without any, there is no such service."""
    peer_rules = sum(peer_socket.leads_to(destination) for destination, _ in egress) if peer_socket else 0
    facts = {
        "publish": any(port.protocol == "tcp" for port, _ in publish),
        "publish_udp": any(port.protocol == "udp" for port, _ in publish),
        "egress": audit or len(egress) > peer_rules,
        "gateway": has_gateway,
        "peer_socket": peer_socket and not peer_socket.joins,
        "host_sockets": any(mount.sockets for mount in mounts),
        "bound_sockets": any(mount.sockets and mount.writable for mount in mounts),
        "unix": any(mount.sockets for mount in mounts) or (peer_socket and (peer_socket.joins or audit or peer_rules)),
    }
    held = {fact for fact, holds in facts.items() if holds}
    outside = held & {"publish", "publish_udp", "egress"}
    if not link or not outside:
        return _with_streams(held)
    return {"stack", *_with_streams(held - outside), *(f"nat_{fact}" for fact in outside if link == "nat")}


def switch_facts(engine: Engine, mode: NetworkMode) -> set[str]:
    """It does not depend on the rules, so that a live update can take the last one away."""
    return {"switch"} if engine == "userspace" and mode == "switch" else set()


def checks_sites(plan: Plan, destination: Destination) -> bool | None:
    """Whether TLS and HTTP clients are held to the allowed names, or None if the rule is not for a site's name."""
    if destination.kind != "name" or (plan.peer_socket and plan.peer_socket.leads_to(destination)):
        return None
    return destination.protocol == "tcp" and (plan.network_mode != "switch" or bool(plan.upstream))


def _with_streams(facts: set[str]) -> set[str]:
    return {*facts, "host_streams"} if facts else facts
