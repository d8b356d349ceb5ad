"""Ports on the host's loopback, and clients for them."""

import socket

import pytest

from tests.support.runner import TIMEOUT


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def require_ipv6() -> None:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("the host lacks IPv6 on the loopback")


def connect(port: int, host: str = "127.0.0.1", source: str | None = None) -> socket.socket:
    return socket.create_connection((host, port), TIMEOUT, (source, 0) if source else None)


def receive_all(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read()
