"""Chooses the host's port for `--publish 0:PORT`, so that the plan, and whoever reads it, has the real number."""

import fcntl
import re
import socket

from liteshield.errors import LiteShieldError, Origin, failing_as
from liteshield.policy.values import PublishedPort, parse_published_port

_ANY_PORT = re.compile(r"(.*:)?0+(:[0-9]+(?:/\w+)?)", re.DOTALL)


class FreePorts:
    """Keeps each chosen port from other programs. The launcher can bind a TCP port while it is kept so."""

    def __init__(self) -> None:
        self.chosen: list[PublishedPort] = []
        self._sockets: list[socket.socket] = []

    def fill_in(self, text: str) -> str:
        """The value of --publish, with a free port in the place of 0."""
        if not (match := _ANY_PORT.fullmatch(text)):
            return text
        flag = Origin.of_flag(f"--publish {text}")
        try:
            port = parse_published_port(f"{match[1] or ''}1{match[2]}")
        except ValueError as error:
            raise LiteShieldError(error.args[0], error.args[1], flag) from None
        with failing_as("cannot find a free port", "publish an address that this host has", flag):
            self._sockets.append(_reserve(port))
        self.chosen.append(port._replace(host_port=self._sockets[-1].getsockname()[1]))
        return str(self.chosen[-1])

    def release_datagrams(self) -> None:
        """The launcher cannot share a UDP port, so this is the last step before it starts."""
        for each in self._sockets:
            if each.type == socket.SOCK_DGRAM:
                each.close()

    def close(self) -> None:
        for each in self._sockets:
            each.close()


def _reserve(port: PublishedPort) -> socket.socket:
    """It does not listen. It outlasts an exec, so that a launcher in this process's place closes it."""
    family = socket.AF_INET6 if ":" in port.host_address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM if port.protocol == "udp" else socket.SOCK_STREAM) as own:
        own.bind((port.host_address, 0))
        own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Never in the place of a standard stream that the caller left closed.
        return socket.socket(fileno=fcntl.fcntl(own, fcntl.F_DUPFD, 3))
