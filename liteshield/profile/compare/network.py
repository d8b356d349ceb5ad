"""Compares published ports, and destinations by the addresses, names and ports that they admit."""

import ipaddress
from collections.abc import Iterator

from liteshield.compiler.plan import Plan
from liteshield.policy.destinations import is_covered
from liteshield.policy.values import PublishedPort
from liteshield.profile.compare.change import Gain


def mode_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    if old.network_mode == "none" != new.network_mode:
        yield Gain("network.mode", f"the network mode {new.network_mode}", new.network_origin, latent=True)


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
