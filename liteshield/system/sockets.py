"""Unix sockets that have a path."""

import os
import socket

from liteshield.system import folders


def connect(link: socket.socket, path: str | os.PathLike[str]) -> None:
    """The path may be longer than the 107 bytes of a socket's address."""
    with folders.closing(os.open(path, os.O_PATH)) as pinned:
        link.connect(f"/proc/self/fd/{pinned}")


def bind_privately(listener: socket.socket, path: str) -> None:
    """Only this user can connect. The new file gets the socket's own mode."""
    os.fchmod(listener.fileno(), 0o600)
    listener.bind(path)
