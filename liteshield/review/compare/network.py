"""Compares published ports, and destinations by the addresses, names and ports that they admit."""

import ipaddress
from collections.abc import Iterator

from liteshield.compiler.plan import Plan
from liteshield.policy.destinations import is_covered
from liteshield.policy.values import PublishedPort
from liteshield.review.compare.change import Change, Gain


def mode_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    if new.network_mode == "switch" and old.network_mode != "switch":
        yield Gain("network.mode", "holding the host's sockets, under the network mode switch", new.network_origin)
    elif old.network_mode == "none" and new.network_mode != "none":
        yield Gain("network.mode", f"the network mode {new.network_mode}", new.network_origin, latent=True)


def mode_changes(old: Plan, new: Plan) -> Iterator[Change]:
    if {old.network_mode, new.network_mode} == {"proxy", "stack"}:
        yield Change("change", "network.mode", f"{old.network_mode} becomes {new.network_mode}", new.network_origin)


def tap_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    """On another network, or at another place on it, the same rules admit other peers."""
    if new.tap and (not old.tap or old.tap[:4] != new.tap[:4]):
        settings = ", ".join((*new.tap.addresses, *new.tap.gateways, *new.tap.name_servers))
        yield Gain("network.tap", f"the network of the tap {new.tap.name} ({settings})", new.tap.origin)
    elif old.tap and not new.tap and (new.publish or new.egress):
        yield Gain("network.tap", "the host's own network", new.network_origin)


def publish_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    published = {port for port, _ in old.publish}
    for port, origin in new.publish:
        if not published & {port, _on_every_interface(port)}:
            yield Gain("network.publish", f"publishing port {port.port} on {port.host_endpoint}", origin)


def _on_every_interface(port: PublishedPort) -> PublishedPort:
    return port._replace(host_address="0.0.0.0" if ipaddress.ip_address(port.host_address).version == 4 else "::")


def egress_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    allowed = {destination for destination, _ in old.egress}
    for destination, origin in new.egress:
        if not is_covered(destination, allowed):
            yield Gain(
                "network.allow",
                f"{'sending' if destination.protocol == 'udp' else 'connecting'} to {destination}",
                origin,
            )
