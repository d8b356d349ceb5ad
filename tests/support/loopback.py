"""Ports on the host's loopback, and clients for them."""

import random
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.runner import TIMEOUT

# Below the range from which Linux picks ports, so that no outgoing connection takes one before its server does.
_PORTS = range(20000, 32768)
_claims: list[socket.socket] = []


def free_port() -> int:
    """A port that nothing holds, and that no other test gets for as long as this process lives."""
    for port in random.SystemRandom().sample(_PORTS, 200):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0liteshield-tests-port-{port}")
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                with socket.socket(type=kind) as probe:
                    probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port
    raise AssertionError(f"found no free port in {_PORTS}")


def require_ipv6() -> None:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("the host lacks IPv6 on the loopback")


def connect(port: int, host: str = "127.0.0.1", source: str | None = None) -> socket.socket:
    return socket.create_connection((host, port), TIMEOUT, (source, 0) if source else None)


@contextmanager
def repeating(visit: Callable[[], str], pause: float) -> Iterator[list[str]]:
    """A client that goes on beside the block. It gives the list of its answers."""
    answers, ended = [], threading.Event()

    def repeat() -> None:
        while not ended.wait(pause):
            answers.append(visit())

    with ThreadPoolExecutor(1) as client:
        visits = client.submit(repeat)
        try:
            yield answers
        finally:
            ended.set()
        visits.result()


def receive_all(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read()
