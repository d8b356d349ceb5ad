"""Connects to each HOST:PORT, /PATH or @NAME, and prints the greeting or the error. A timeout makes it non-blocking."""

import errno
import socket
import sys


def connect(target: str, timeout: float | None) -> socket.socket:
    host, _, port = target.rpartition(":")
    if host:
        return socket.create_connection((host.strip("[]"), int(port)), timeout)
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout)
    connection.connect(target.replace("@", "\0"))
    return connection


for target in sys.argv[1:]:
    outcomes = set()
    for timeout in (None, 20):
        try:
            with connect(target, timeout) as connection:
                outcomes.add(connection.makefile().readline().strip())
        except socket.gaierror:
            outcomes.add("unknown")
        except OSError as error:
            outcomes.add(errno.errorcode[error.errno])
    print(*outcomes)
