"""The sockets at which clients reach a workload: its published ports, and the peer socket with its name.

The supervisor binds them and never accepts from them. So they outlive each sandbox, all replicas can share them, and
only the supervisor needs the right to bind a low port.
"""

import contextlib
import itertools
import os
import socket
import stat
from collections.abc import Collection, Iterator

from liteshield.compiler.plan import Plan
from liteshield.compose.state import State
from liteshield.errors import failing_as
from liteshield.manager.sandbox import Reception
from liteshield.policy.values import PublishedPort
from liteshield.system import folders

# A number is no workload's name.
_socket_numbers = itertools.count(1)


def bind_port(address: str, port: int, is_tcp: bool = True) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with contextlib.ExitStack() as unless_bound:
        bound = unless_bound.enter_context(socket.socket(family, socket.SOCK_STREAM if is_tcp else socket.SOCK_DGRAM))
        bound.setblocking(False)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, is_tcp)
        if family == socket.AF_INET6:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)
        bound.bind((address, port))
        if is_tcp:
            bound.listen(socket.SOMAXCONN)
        unless_bound.pop_all()
    return bound


@contextlib.contextmanager
def own_peer_socket(state: State) -> Iterator[str]:
    """A name for the peer socket that leads to one sandbox alone. Its launcher binds it."""
    name = str(next(_socket_numbers))
    try:
        yield name
    finally:
        with contextlib.suppress(OSError):
            (state.peers_directory / name).unlink()


class Listeners:
    def __init__(self, workload: str, state: State) -> None:
        self._path = state.peers_directory / workload
        self._ports: dict[str, socket.socket] = {}
        self._peer_socket: socket.socket | None = None

    def reception(self, plan: Plan, own_name: str) -> Reception:
        """Binds what is not bound yet, or raises `LiteShieldError`."""
        for port, origin in plan.host_ports:
            if port.host_endpoint not in self._ports:
                hint = "stop what listens there, or publish another host port"
                with failing_as(f"cannot publish {port.host_endpoint}", hint, origin):
                    bound = bind_port(port.host_address, port.host_port, port.protocol == "tcp")
                self._ports[port.host_endpoint] = bound
        self._peer_socket = self._peer_socket or self._bind_peer_socket()
        ports = tuple(self._ports[port.host_endpoint].fileno() for port, _ in plan.host_ports)
        return Reception(own_name, self._peer_socket.fileno(), ports)

    def keep_only(self, ports: Collection[PublishedPort]) -> None:
        for endpoint in self._ports.keys() - {port.host_endpoint for port in ports}:
            self._ports.pop(endpoint).close()

    def close(self) -> None:
        """Clients that wait are reset, and later ones refused."""
        self.keep_only(())
        if self._peer_socket:
            with contextlib.suppress(OSError):
                self._path.unlink()
            self._peer_socket.close()
            self._peer_socket = None

    def _bind_peer_socket(self) -> socket.socket:
        with (
            failing_as(f"cannot make the peer socket {self._path}"),
            folders.opened(self._path.parent) as folder,
            contextlib.ExitStack() as unless_bound,
        ):
            listener = unless_bound.enter_context(socket.socket(socket.AF_UNIX))
            listener.setblocking(False)
            # The folder's own path may not fit in an address.
            listener.bind(f"/proc/self/fd/{folder}/{self._path.name}")
            _open_to_sandboxes(folder, self._path.name)
            listener.listen(socket.SOMAXCONN)
            unless_bound.pop_all()
        return listener


def _open_to_sandboxes(folder: int, name: str) -> None:
    """They may act as another user. The folder is then that user's, so no link in it is followed."""
    with folders.closing(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)) as pinned:
        if stat.S_ISSOCK(os.fstat(pinned).st_mode):
            os.chmod(f"/proc/self/fd/{pinned}", 0o666)
