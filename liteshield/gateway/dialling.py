"""Opens a TCP connection to the first of a name's addresses that answers, with the staggered starts of RFC 8305.

asyncio can do that too. But if it is cancelled just as an address has answered, it leaves that connection open until
the next collection of garbage, and the server waits for a request that never comes.
"""

import asyncio
import contextlib
import itertools
import socket
from collections.abc import Iterable
from typing import Any

_STAGGER_SECONDS = 0.25

_Address = tuple[int, int, Any]
"""A family, a protocol and an address."""
_Attempt = asyncio.Task[socket.socket | OSError]


async def dial(name: str, port: int) -> socket.socket:
    """Raises the last address's `OSError` if none answers."""
    found = await asyncio.get_running_loop().getaddrinfo(name, port, type=socket.SOCK_STREAM)
    waiting = _alternating((family, protocol, address) for family, _, protocol, _, address in found)
    attempts: set[_Attempt] = set()
    failure = OSError()
    try:
        while waiting or attempts:
            if waiting:
                attempts.add(asyncio.create_task(_connect(*waiting.pop(0))))
            patience = _STAGGER_SECONDS if waiting else None
            ended, _ = await asyncio.wait(attempts, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            for attempt in ended:
                attempts.remove(attempt)
                if isinstance(result := attempt.result(), socket.socket):
                    return result
                failure = result
        raise failure
    finally:
        for attempt in attempts:
            attempt.cancel()
            attempt.add_done_callback(_discard)


def _alternating(addresses: Iterable[_Address]) -> list[_Address]:
    """The families take turns, so that one which has no route costs a single pause."""
    by_family: dict[int, list[_Address]] = {}
    for address in addresses:
        by_family.setdefault(address[0], []).append(address)
    return [address for turn in itertools.zip_longest(*by_family.values()) for address in turn if address]


async def _connect(family: int, protocol: int, address: Any) -> socket.socket | OSError:
    with contextlib.ExitStack() as unless_connected:
        try:
            # asyncio turns Nagle's algorithm off only for a socket that names its protocol.
            connection = unless_connected.enter_context(socket.socket(family, socket.SOCK_STREAM, protocol))
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, address)
        except OSError as error:
            return error
        unless_connected.pop_all()
    return connection


def _discard(attempt: _Attempt) -> None:
    if not attempt.cancelled() and isinstance(result := attempt.result(), socket.socket):
        result.close()
