"""The entries of `network.allow`: how they are written, and what each admits."""

import ipaddress
import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from liteshield.errors import quoted

HOST_NAME = "host.liteshield.internal"
HOST_AS_LOCALHOST = "host-as-localhost"
"""The target of a `host` rule whose port the workload also reaches on its own loopback."""
HOST_ADDRESS = "169.254.1.2"
LAST_PORT = 65535
SPELLING = r"(\[[^\]%]*\](?:/[0-9]{1,3})?|[^:\[\]]+):(\*|[0-9]{1,9}(?:-[0-9]{1,9})?)(?:/(\w+))?"

METADATA_SERVICES = tuple(
    map(
        ipaddress.ip_address,
        ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254"),
    )
)
"""Where clouds hand out credentials outside the link-local ranges. native/lib/network/egress.c has the same list."""

Protocol = Literal["tcp", "udp"]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_MAPPED_PREFIX = 96
_DNS_PORT = 53
_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
_NAME_MAX = 253
_FORMS = 'write ADDRESS, CIDR, NAME, *.NAME or host, then :PORT, as in "example.org:443" or "[2001:db8::/32]:80-90"'


class Destination(NamedTuple):
    """Ports outside the sandbox. `target` is a network in CIDR form, a name, or for `host` mostly empty."""

    kind: Literal["cidr", "name", "host"]
    target: str
    first_port: int
    last_port: int
    protocol: Protocol = "tcp"

    @property
    def network(self) -> Network:
        return ipaddress.ip_network(self.target)

    @property
    def host(self) -> str:
        if self.kind != "cidr":
            return self.target or "host"
        network = self.network
        text = str(network.network_address if network.num_addresses == 1 else network)
        return f"[{text}]" if network.version == 6 else text

    @property
    def is_on_own_loopback(self) -> bool:
        return self.target == HOST_AS_LOCALHOST

    @property
    def mapped_prefix(self) -> int:
        """The prefix length with IPv4 counted as mapped into IPv6."""
        return self.network.prefixlen + (_MAPPED_PREFIX if self.network.version == 4 else 0)

    @property
    def may_reach_metadata(self) -> bool:
        """Whether it is link-local or is a cloud's metadata service. No wider network and no name admits those."""
        if self.kind != "cidr":
            return False
        network = self.network
        is_service = network.num_addresses == 1 and network.network_address in METADATA_SERVICES
        return network.is_link_local or (is_service and (self.first_port, self.last_port) != (_DNS_PORT, _DNS_PORT))

    def names(self, name: str) -> bool:
        """Whether it admits `name`, which may be a wildcard itself."""
        below = self.target.startswith("*.") and name.endswith(self.target[1:])
        return self.kind == "name" and (below or name == self.target)

    def __str__(self) -> str:
        ports = str(self.first_port) if self.last_port == self.first_port else f"{self.first_port}-{self.last_port}"
        is_every_port = (self.first_port, self.last_port) == (1, LAST_PORT)
        return f"{self.host}:{'*' if is_every_port else ports}" + ("/udp" if self.protocol == "udp" else "")


def is_covered(destination: Destination, allowed: Collection[Destination]) -> bool:
    """Whether `allowed`, taken together, admits all that `destination` does."""
    if destination in allowed:
        return True
    related = [other for other in allowed if _related(destination, other)]
    # The entries that apply lessen only just after the last port of one.
    ports = {destination.first_port, *(other.last_port + 1 for other in related)}
    return all(
        _fills(destination, [other for other in related if other.first_port <= port <= other.last_port])
        for port in ports
        if destination.first_port <= port <= destination.last_port
    )


def _related(destination: Destination, other: Destination) -> bool:
    if (destination.kind, destination.protocol) != (other.kind, other.protocol):
        return False
    if destination.kind != "cidr":
        return destination.kind == "host" or other.names(destination.target)
    wanted, given = destination.network, other.network
    # A network that merely contains such addresses does not admit them.
    if wanted.is_loopback != given.is_loopback or (destination.may_reach_metadata and not other.may_reach_metadata):
        return False
    return wanted.version == given.version and wanted.overlaps(given)


def _fills(destination: Destination, parts: list[Destination]) -> bool:
    if destination.kind != "cidr":
        return bool(parts)
    reached = int(destination.network.network_address)
    for first, last in sorted((int(part.network[0]), int(part.network[-1])) for part in parts):
        if first <= reached:
            reached = max(reached, last + 1)
    return reached > int(destination.network[-1])


def parse_destination(text: str) -> Destination:
    """Raises `ValueError(message, hint)`."""
    match = re.fullmatch(SPELLING, text)
    if not match and re.fullmatch(SPELLING, example := f"{text}:443"):
        raise ValueError(
            f"{quoted(text)} is not a destination: the port is missing", f"write it as in {quoted(example)}"
        )
    if not match:
        raise ValueError(f"{quoted(text)} is not a destination", _FORMS)
    host, ports, protocol = match[1], match[2], parse_protocol(match[3])
    first, last = _ports(ports)
    name = host.lower().removesuffix(".")
    if name in ("host", HOST_NAME):
        return Destination("host", "", first, last, protocol)
    if name == HOST_AS_LOCALHOST:
        if first != last or protocol != "tcp":
            raise ValueError(f"{name} takes one TCP port", f"for others write host, and connect to {HOST_NAME}")
        return Destination("host", name, first, last)
    if host.startswith("[") or "/" in host or name.rpartition(".")[2].isdigit():
        return Destination("cidr", str(_network(host)), first, last, protocol)
    return Destination("name", _name(name), first, last, protocol)


def parse_protocol(text: str | None) -> Protocol:
    if text not in (None, "tcp", "udp"):
        raise ValueError(f"unknown protocol {quoted(str(text))}", 'write "/udp", or nothing for TCP')
    return "udp" if text == "udp" else "tcp"


def _ports(text: str) -> tuple[int, int]:
    if text == "*":
        return 1, LAST_PORT
    numbers = [int(number) for number in text.split("-")]
    for number in numbers:
        if not 0 < number <= LAST_PORT:
            raise ValueError(f"port {number} is out of range", 'ports go from 1 to 65535, and "*" is all of them')
    if numbers[0] > numbers[-1]:
        raise ValueError(f"the port range {text} is empty", "write the lower port first")
    return numbers[0], numbers[-1]


def _network(host: str) -> Network:
    try:
        stated = ipaddress.ip_interface(host.replace("[", "").replace("]", ""))
    except ValueError:
        raise ValueError(f"{quoted(host)} is not an IP address or a CIDR", _FORMS) from None
    network = stated.network
    if stated.ip != network.network_address:
        hint = f"write {network} for the network, or {stated.ip} for the one address"
        raise ValueError(f"{quoted(host)} has bits set beyond its prefix", hint)
    if isinstance(network, ipaddress.IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        return ipaddress.IPv4Network((mapped, network.prefixlen - _MAPPED_PREFIX))
    return network


def _name(name: str) -> str:
    if name == "*":
        raise ValueError('"*" alone is not a name', 'write "*.example.org", or "0.0.0.0/0" for every IPv4 address')
    if len(name) > _NAME_MAX or not re.fullmatch(rf"(?:\*\.)?(?:{_LABEL}\.)*{_LABEL}", name):
        hint = 'use ASCII letters, digits, dots and hyphens, with "*." only at the start'
        raise ValueError(f"{quoted(name)} is not a host name", hint)
    return name
