"""Tries a port of a running workload through its peer socket. native/ipc/peer_socket.h has the protocol."""

import contextlib
import errno
import os
import socket
import struct

from liteshield.system import sockets

_VERSION = 2
_TO_PORT = 0
_REQUEST = struct.Struct("<BB16xH132x")
_ORDERLY_END = bytes(4)


def probe_port(directory: str | os.PathLike[str], name: str, port: int, timeout: float = 1.0) -> None:
    """Connects from the workload's loopback and hangs up, as a health check does.

    Raises `ConnectionRefusedError` if nothing listens there or the sandbox is down, and `TimeoutError`.
    """
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        if not _is_admitted(connection, directory, name, port):
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"nothing in {name} listens on port {port}")
        with contextlib.suppress(ConnectionError):
            connection.sendall(_ORDERLY_END)


def _is_admitted(connection: socket.socket, directory: str | os.PathLike[str], name: str, port: int) -> bool:
    try:
        sockets.connect(connection, os.path.join(directory, name))
        connection.sendall(_REQUEST.pack(_VERSION, _TO_PORT, port))
        return connection.recv(1) == b"\0"
    except (FileNotFoundError, BlockingIOError, ConnectionError):
        return False
