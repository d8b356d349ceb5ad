"""Connects to a port of a running workload through its door. native/ipc/door.h has the protocol."""

import errno
import os
import socket
import struct

_VERSION = 1
_TO_PORT = 0
_REQUEST = struct.Struct("<BB16xH132x")


def connect(directory: str | os.PathLike[str], name: str, port: int, timeout: float = 1.0) -> socket.socket:
    """Raises `ConnectionRefusedError` if nothing listens there or the sandbox is down, and `TimeoutError`."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        if not _is_admitted(connection, directory, name, port):
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"nothing in {name} listens on port {port}")
    except BaseException:
        connection.close()
        raise
    return connection


def knock(directory: str | os.PathLike[str], name: str, port: int, timeout: float = 1.0) -> None:
    """Connects and hangs up, as a health check does."""
    connect(directory, name, port, timeout).close()


def _is_admitted(connection: socket.socket, directory: str | os.PathLike[str], name: str, port: int) -> bool:
    try:
        # A socket's path holds only 107 bytes, and the directory's may be longer.
        descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
        try:
            connection.connect(f"/proc/self/fd/{descriptor}/{name}")
        finally:
            os.close(descriptor)
        connection.sendall(_REQUEST.pack(_VERSION, _TO_PORT, port))
        return connection.recv(1) == b"\0"
    except (FileNotFoundError, BlockingIOError, ConnectionError):
        return False
