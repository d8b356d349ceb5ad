"""Connects to each HOST:PORT, and prints the greeting or the error. A timeout makes the connect non-blocking."""

import errno
import socket
import sys

for target in sys.argv[1:]:
    host, _, port = target.rpartition(":")
    outcomes = set()
    for timeout in (None, 20):
        try:
            with socket.create_connection((host.strip("[]"), int(port)), timeout) as connection:
                outcomes.add(connection.makefile().readline().strip())
        except socket.gaierror:
            outcomes.add("unknown")
        except OSError as error:
            outcomes.add(errno.errorcode[error.errno])
    print(*outcomes)
