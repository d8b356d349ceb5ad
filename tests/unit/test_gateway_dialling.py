"""The gateway reaches any address that answers, and leaves no connection open that nobody has."""

import asyncio
import contextlib
import gc
import socket
from collections.abc import Iterator

import pytest

from liteshield.gateway.dialling import dial
from tests.support.loopback import free_port


@pytest.fixture
def server() -> Iterator[socket.socket]:
    """No collection of garbage closes a connection meanwhile."""
    gc.disable()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener
    gc.enable()


def resolve_to(*ports: int) -> None:
    async def getaddrinfo(*_: object, **__: object) -> list[tuple[object, ...]]:
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", ("127.0.0.1", port)) for port in ports]

    asyncio.get_running_loop().getaddrinfo = getaddrinfo


def test_the_next_address_is_tried_and_the_last_failure_is_raised(server: socket.socket) -> None:
    async def reach(*ports: int) -> tuple[str, int]:
        resolve_to(*ports)
        with await dial("name", 443) as connection:
            return connection.getpeername()

    assert asyncio.run(reach(free_port(), server.getsockname()[1])) == server.getsockname()
    with pytest.raises(ConnectionRefusedError):
        asyncio.run(reach(free_port(), free_port()))


def test_a_cancellation_at_any_turn_of_the_loop_closes_the_connection(server: socket.socket) -> None:
    async def cancel_after(turns: int) -> None:
        resolve_to(server.getsockname()[1])
        dialling = asyncio.create_task(dial("name", 443))
        for _ in range(turns):
            await asyncio.sleep(0)
        dialling.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            (await dialling).close()

    endings = []
    for turns in range(12):
        asyncio.run(cancel_after(turns))
        with contextlib.suppress(BlockingIOError), server.accept()[0] as connection:
            connection.settimeout(5)
            endings.append(connection.recv(1))
    assert set(endings) == {b""}
