"""Reads a JSON list of [host, port, request] and prints the list of what came back, each over a connection of its own.

With a fourth item, the TLS handshake names that site. All connections are open at once, so slow ones wait together.
"""

import json
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

CONTEXT = ssl.create_default_context()


def exchange(host: str, port: int, request: str, site: str | None = None) -> str:
    received = b""
    try:
        connection = socket.create_connection((host, port), timeout=20)
        if port not in (22, 80, 3128) and site != "":
            connection = CONTEXT.wrap_socket(connection, server_hostname=site or host)
        connection.sendall(request.encode("latin-1"))
        while data := connection.recv(1 << 16):
            received += data
    except OSError as error:
        received += f"<{getattr(error, 'reason', None) or error.strerror or error}>".encode()
    return received.decode("latin-1")


cases = json.load(sys.stdin)
with ThreadPoolExecutor(len(cases)) as pool:
    print(json.dumps(list(pool.map(lambda case: exchange(*case), cases))))
