"""Binds, in the container's network namespace, the ports that the workload listens on.

Net has no privileges and never binds. native/net/opened_ports.c is the other side, and passes on what the
guest asks for, so every request is hostile.
"""

import contextlib
import errno
import ipaddress
import socket
import struct
from pathlib import Path

_REQUEST = struct.Struct("<16sHBx")
_IP_PKTINFO = 8
_KEEPALIVE_IDLE_SECONDS = 60
_FIRST_UNPRIVILEGED_PORT = Path("/proc/sys/net/ipv4/ip_unprivileged_port_start")


def serve_ports(link: socket.socket, may_bind_low: bool) -> None:
    """Until net ends. Each request gets one byte: an errno, or 0 with the socket."""
    with link, contextlib.suppress(ConnectionError):
        while len(request := link.recv(_REQUEST.size)) == _REQUEST.size:
            packed, port, datagrams = _REQUEST.unpack(request)
            address = ipaddress.IPv6Address(packed)
            try:
                with _bind(address.ipv4_mapped or address, port, bool(datagrams), may_bind_low) as bound:
                    socket.send_fds(link, [b"\0"], [bound.fileno()])
            except OSError as error:
                link.send(bytes([error.errno or errno.EIO]))


def _bind(
    address: ipaddress.IPv4Address | ipaddress.IPv6Address, port: int, datagrams: bool, may_bind_low: bool
) -> socket.socket:
    if not port or not (address.is_unspecified or address.is_loopback):
        raise OSError(errno.EADDRNOTAVAIL, "not an address of the sandbox")
    if not may_bind_low and port < int(_FIRST_UNPRIVILEGED_PORT.read_text()):
        raise OSError(errno.EACCES, "the container lacks CAP_NET_BIND_SERVICE")
    is_v4 = address.version == 4
    bound = socket.socket(
        socket.AF_INET if is_v4 else socket.AF_INET6, socket.SOCK_DGRAM if datagrams else socket.SOCK_STREAM
    )
    # Those that the launcher gives a published port.
    options = [] if is_v4 else [(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)]
    if datagrams:
        options += [(socket.IPPROTO_IP, _IP_PKTINFO) if is_v4 else (socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO)]
    else:
        options += [(socket.SOL_SOCKET, socket.SO_REUSEADDR), (socket.IPPROTO_TCP, socket.TCP_NODELAY)]
        options += [(socket.SOL_SOCKET, socket.SO_KEEPALIVE)]
    try:
        for level, option in options:
            bound.setsockopt(level, option, 1)
        bound.setblocking(False)
        bound.bind((str(address), port))
        if not datagrams:
            bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_IDLE_SECONDS)
            bound.listen(socket.SOMAXCONN)
    except OSError:
        bound.close()
        raise
    return bound
