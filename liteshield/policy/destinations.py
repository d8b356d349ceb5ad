"""The entries of `network.allow`: how they are written, and what each admits."""

import ipaddress
import re
from typing import Literal, NamedTuple

from liteshield.errors import quoted

HOST_NAME = "host.liteshield.internal"
LAST_PORT = 65535
SPELLING = r"(\[[^\]%]*\](?:/[0-9]{1,3})?|[^:\[\]]+):(\*|[0-9]{1,9}(?:-[0-9]{1,9})?)(?:/(\w+))?"

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_MAPPED_PREFIX = 96
_LABEL = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
_NAME_MAX = 253
_FORMS = 'write ADDRESS, CIDR, NAME, *.NAME or host, then :PORT, as in "example.org:443" or "[2001:db8::/32]:80-90"'


class Destination(NamedTuple):
    """TCP ports outside the sandbox. `target` is a network in CIDR form, a name, or empty for the host's loopback."""

    kind: Literal["cidr", "name", "host"]
    target: str
    first_port: int
    last_port: int

    @property
    def network(self) -> Network:
        return ipaddress.ip_network(self.target)

    @property
    def place(self) -> str:
        if self.kind != "cidr":
            return self.target or "host"
        network = self.network
        text = str(network.network_address if network.num_addresses == 1 else network)
        return f"[{text}]" if network.version == 6 else text

    @property
    def mapped_prefix(self) -> int:
        """The prefix length with IPv4 counted as mapped into IPv6."""
        return self.network.prefixlen + _MAPPED_PREFIX * (self.network.version == 4)

    def __str__(self) -> str:
        if (self.first_port, self.last_port) == (1, LAST_PORT):
            return f"{self.place}:*"
        return f"{self.place}:{self.first_port}" + f"-{self.last_port}" * (self.last_port != self.first_port)


def parse_destination(text: str) -> Destination:
    """Raises `ValueError(message, hint)`."""
    match = re.fullmatch(SPELLING, text)
    if not match:
        raise ValueError(f"{quoted(text)} is not a destination", _FORMS)
    place, ports, protocol = match.groups()
    if protocol == "udp":
        raise ValueError("UDP cannot leave the sandbox yet", "remove this entry; allowed names resolve without it")
    if protocol not in (None, "tcp"):
        raise ValueError(f"unknown protocol {quoted(protocol)}", "only TCP can leave the sandbox")
    first, last = _ports(ports)
    name = place.lower().removesuffix(".")
    if name in ("host", HOST_NAME):
        return Destination("host", "", first, last)
    if place.startswith("[") or "/" in place or name.rpartition(".")[2].isdigit():
        return Destination("cidr", str(_network(place)), first, last)
    return Destination("name", _name(name), first, last)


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


def _network(place: str) -> Network:
    try:
        stated = ipaddress.ip_interface(place.replace("[", "").replace("]", ""))
    except ValueError:
        raise ValueError(f"{quoted(place)} is not an IP address or a CIDR", _FORMS) from None
    network = stated.network
    if stated.ip != network.network_address:
        hint = f"write {network} for the network, or {stated.ip} for the one address"
        raise ValueError(f"{quoted(place)} has bits set beyond its prefix", hint)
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
