"""The sockets that a container's monitor binds for net."""

import errno
import ipaddress
import socket
import struct
from collections.abc import Callable, Iterator

import pytest

from liteshield.oci.port_binder import start_port_binder
from tests.support.loopback import connect, free_port
from tests.support.runner import TIMEOUT

Ask = Callable[[str, int], tuple[int, list[int]]]


@pytest.fixture
def ask() -> Iterator[Ask]:
    """Returns the error and the descriptors with which a request for a TCP port is answered."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    ours.settimeout(TIMEOUT)
    with theirs:
        binder = start_port_binder(theirs, False)

    def request(address: str, port: int) -> tuple[int, list[int]]:
        ours.send(struct.pack("<16sHBx", ipaddress.IPv6Address(f"::ffff:{address}").packed, port, 0))
        answer, descriptors, _, _ = socket.recv_fds(ours, 1, 1)
        return answer[0], descriptors

    with ours:
        yield request
    binder.close()


def test_what_net_writes_to_a_client_is_never_held_back(ask: Ask) -> None:
    """Under `proxy` the program's TCP_NODELAY is only remembered, so the host's socket always has it."""
    port = free_port()
    error, (descriptor,) = ask("127.0.0.1", port)
    with socket.socket(fileno=descriptor) as listener, connect(port):
        listener.settimeout(TIMEOUT)
        with listener.accept()[0] as accepted:
            assert (error, accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)) == (0, 1)
        assert ask("127.0.0.1", port) == (errno.EADDRINUSE, [])


def test_an_address_that_the_sandbox_lacks_is_refused(ask: Ask) -> None:
    assert ask("192.0.2.1", 8080) == ask("127.0.0.1", 0) == (errno.EADDRNOTAVAIL, [])
