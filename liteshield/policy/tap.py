"""The values of `network.tap`, in their shortest spelling. Each function raises `ValueError(message, hint)`."""

import ipaddress
import re
from collections.abc import Sequence

from liteshield.errors import quoted

NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}"
MAX_NAME_SERVERS = 3
_V6_PREFIX = 64
_LONGEST_V4_PREFIX = 30


def parse_name(text: str) -> str:
    if not re.fullmatch(NAME, text):
        raise ValueError(f"{quoted(text)} is not an interface's name", "write up to 15 letters, digits, ., _ and -")
    return text


def parse_host(text: str) -> str:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        raise ValueError(f"{quoted(text)} is not an IP address", "write one such as 192.0.2.1") from None
    is_disguised = isinstance(address, ipaddress.IPv6Address) and (address.ipv4_mapped or address.scope_id)
    if address.is_loopback or address.is_unspecified or address.is_multicast or is_disguised:
        raise ValueError(f"{text} cannot be on a tap", "write a plain unicast address that is not the loopback's")
    return str(address)


def parse_interface(text: str) -> str:
    host, _, length = text.partition("/")
    if not re.fullmatch(r"[0-9]{1,3}", length):
        raise ValueError(f"{quoted(text)} has no prefix length", "write one such as 192.0.2.2/24 or 2001:db8::2/64")
    host = parse_host(host)
    if ":" in host and int(length) != _V6_PREFIX:
        raise ValueError(f"{text} is not in a /{_V6_PREFIX} network", "lwIP takes no other length for IPv6")
    if ":" not in host and not 1 <= int(length) <= _LONGEST_V4_PREFIX:
        raise ValueError(f"{text} leaves no room for a network", f"use a length from 1 to {_LONGEST_V4_PREFIX}")
    return f"{host}/{int(length)}"


def of_family(addresses: Sequence[str], like: str) -> list[str]:
    return [address for address in addresses if (":" in address) == (":" in like)]


def check(addresses: Sequence[str], gateways: Sequence[str], name_servers: Sequence[str]) -> None:
    if not addresses:
        raise ValueError("a tap needs an address", "add one, as in addresses: [192.0.2.2/24]")
    for key, listed in (("addresses", addresses), ("gateways", gateways)):
        if any(len(of_family(listed, address)) > 1 for address in listed):
            raise ValueError(f"`{key}` takes one IPv4 and one IPv6 address at most", "keep one of each")
    networks = [ipaddress.ip_interface(address).network for address in addresses]
    for gateway in map(ipaddress.ip_address, gateways):
        is_always_near = gateway.version == 6 and gateway.is_link_local and of_family(addresses, "::")
        if not is_always_near and not any(gateway in network for network in networks):
            raise ValueError(f"the gateway {gateway} is in no network of `addresses`", "name a neighbour on the tap")
    if len(name_servers) > MAX_NAME_SERVERS:
        raise ValueError(f"`name_servers` takes {MAX_NAME_SERVERS} at most", "remove some")
