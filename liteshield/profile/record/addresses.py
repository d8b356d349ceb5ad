"""Socket addresses, as the kernel lays them out."""

import os
import socket
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

SOCKET_TYPE_MASK = 0xF

Address = IPv4Address | IPv6Address


class Endpoint(NamedTuple):
    address: Address
    port: int

    @property
    def is_local(self) -> bool:
        return self.address.is_loopback or self.address.is_unspecified

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if self.address.version == 6 else f"{self.address}:{self.port}"


def unpack_address(packed: bytes) -> Address:
    """An IPv4 address that is mapped into IPv6 comes out as IPv4."""
    if len(packed) == 4:
        return IPv4Address(packed)
    address = IPv6Address(packed)
    return address.ipv4_mapped or address


def parse_address(data: bytes) -> Endpoint | str | None:
    """An IP endpoint, or a Unix socket's path, with `@` before an abstract one."""
    family, port = int.from_bytes(data[:2], "little"), int.from_bytes(data[2:4], "big")
    if family == socket.AF_INET and len(data) >= 8:
        return Endpoint(unpack_address(data[4:8]), port)
    if family == socket.AF_INET6 and len(data) >= 24:
        return Endpoint(unpack_address(data[8:24]), port)
    if family == socket.AF_UNIX and len(data) > 2:
        return os.fsdecode(data[2:].partition(b"\0")[0] or b"@" + data[3:].rstrip(b"\0"))
    return None
