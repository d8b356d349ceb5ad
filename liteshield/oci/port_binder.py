"""Binds, in the container's network namespace, the ports that the workload listens on.

Net has no privileges and never binds. native/net/opened_ports.c is the other side, and passes on what the
guest asks for, so every request is hostile. A confined child of the shim reads them, which can make and bind
sockets, but cannot connect one or send through one.
"""

import contextlib
import errno
import ipaddress
import socket
import struct
import termios
from pathlib import Path

from liteshield.confinement import Calls, Confined, Job, any_use_of, commands, only_if

_REQUEST = struct.Struct("<16sHBx")
_IP_PKTINFO = 8
_KEEPALIVE_IDLE_SECONDS = 60
_OTHER_FAMILIES = 0xFFFFFFFF & ~(socket.AF_INET ^ socket.AF_INET6)
_FIRST_UNPRIVILEGED_PORT = Path("/proc/sys/net/ipv4/ip_unprivileged_port_start")


def start_port_binder(link: socket.socket, may_bind_low: bool) -> Confined:
    lowest_port = 0 if may_bind_low else int(_FIRST_UNPRIVILEGED_PORT.read_text())
    job = Job(
        "liteshield-bind",
        "binding a container's ports",
        _calls(link.fileno()),
        descriptors=[link.fileno()],
        capabilities=["CAP_NET_BIND_SERVICE"] if may_bind_low else [],
    )
    return Confined(job, lambda _: _serve_ports(link, lowest_port))


def _calls(link: int) -> Calls:
    return {
        **any_use_of("bind", "listen", "setsockopt"),
        "socket": only_if((0, "MASKED_EQ", _OTHER_FAMILIES, socket.AF_INET), (2, "EQ", 0)),
        "ioctl": commands(termios.FIONBIO),
        **dict.fromkeys(("recvfrom", "sendto", "sendmsg"), only_if((0, "EQ", link))),
        # No other socket may take the link's number. Its own get lower ones, since the standard streams are closed.
        "close": only_if((0, "LT", link)),
    }


def _serve_ports(link: socket.socket, lowest_port: int) -> None:
    """Until net ends. Each request gets one byte: an errno, or 0 with the socket."""
    with contextlib.suppress(ConnectionError):
        while len(request := link.recv(_REQUEST.size)) == _REQUEST.size:
            packed, port, datagrams = _REQUEST.unpack(request)
            address = ipaddress.IPv6Address(packed)
            try:
                with _bind(address.ipv4_mapped or address, port, bool(datagrams), lowest_port) as bound:
                    socket.send_fds(link, [b"\0"], [bound.fileno()])
            except OSError as error:
                link.send(bytes([error.errno or errno.EIO]))


def _bind(
    address: ipaddress.IPv4Address | ipaddress.IPv6Address, port: int, datagrams: bool, lowest_port: int
) -> socket.socket:
    if not port or not (address.is_unspecified or address.is_loopback):
        raise OSError(errno.EADDRNOTAVAIL, "not an address of the sandbox")
    if port < lowest_port:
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
