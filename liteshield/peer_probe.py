"""Tries a port of a running workload through its peer socket. native/ipc/peer_socket.h has the protocol.

The caller is not confined, so of all that a workload answers only the three digits of an HTTP status are kept.
"""

import asyncio
import contextlib
import errno
import functools
import os
import re
import socket
import struct
from collections.abc import AsyncGenerator, AsyncIterator

from liteshield.system import sockets

_VERSION = 2
_TO_PORT = 0
_REQUEST = struct.Struct("<BB16xH132x")
_LENGTH = struct.Struct("=I")
_ORDERLY_END = _LENGTH.pack(0)
_STATUS = re.compile(rb"HTTP/1\.[01] ([0-9]{3})")
_STATUS_BYTES = len(b"HTTP/1.1 200")
_INTERIM_STATUSES = frozenset(range(100, 200)) - {101}
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_CHUNK = 64 << 10
_BODY_SECONDS = 1.0

Directory = str | os.PathLike[str]


async def probe_port(directory: Directory, name: str, port: int) -> None:
    """Connects from the workload's loopback and hangs up.

    Raises `ConnectionRefusedError` if nothing listens there or the sandbox is down.
    """
    async with _connected(directory, name, port):
        pass


async def probe_http(directory: Directory, name: str, port: int, path: str, timeout: float) -> int | None:
    """The status of a GET, or None if the answer is not HTTP. Raises `TimeoutError` unless the status comes in time."""
    headers = f"Host: localhost:{port}\r\nUser-Agent: liteshield-health\r\nAccept: */*\r\nConnection: close"
    request = f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode()
    async with (
        asyncio.timeout(timeout) as deadline,
        _connected(directory, name, port) as connection,
        contextlib.aclosing(_stream(connection)) as stream,
    ):
        await asyncio.get_running_loop().sock_sendall(connection, _LENGTH.pack(len(request)) + request)
        status = await _final_status(stream)
        deadline.reschedule(None)
        # A server logs an error if its client leaves in the middle of the answer.
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(_BODY_SECONDS):
                async for _ in stream:
                    pass
    return status


async def _final_status(stream: AsyncIterator[bytes]) -> int | None:
    """A server may send interim responses first, such as 103 Early Hints. Each is a head without a body."""
    unread = b""
    while True:
        while len(unread) < _STATUS_BYTES and (data := await anext(stream, b"")):
            unread += data
        status = int(found[1]) if (found := _STATUS.match(unread)) else None
        if status not in _INTERIM_STATUSES:
            return status
        while not (end := _END_OF_HEAD.search(unread)):
            if not (data := await anext(stream, b"")):
                return status
            unread = unread[-2:] + data  # The end may lie across two reads.
        unread = unread[end.end() :]
        await asyncio.sleep(0)


@contextlib.asynccontextmanager
async def _connected(directory: Directory, name: str, port: int) -> AsyncIterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        if not await _is_admitted(connection, os.path.join(directory, name), port):
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"nothing listens on port {port}")
        yield connection
        with contextlib.suppress(ConnectionError, BlockingIOError):
            connection.send(_ORDERLY_END)


async def _is_admitted(connection: socket.socket, path: str, port: int) -> bool:
    try:
        sockets.connect(connection, path)
        connection.send(_REQUEST.pack(_VERSION, _TO_PORT, port))
        return await asyncio.get_running_loop().sock_recv(connection, 1) == b"\0"
    except (FileNotFoundError, BlockingIOError, ConnectionError):
        return False


async def _stream(connection: socket.socket) -> AsyncGenerator[bytes, None]:
    """The bytes inside the frames of native/lib/network/peer_frames.h, until the stream ends in any way."""
    receive = functools.partial(asyncio.get_running_loop().sock_recv, connection)
    while True:
        header = b""
        while len(header) < _LENGTH.size and (data := await receive(_LENGTH.size - len(header))):
            header += data
        if len(header) < _LENGTH.size or header == _ORDERLY_END:
            return
        (unread,) = _LENGTH.unpack(header)
        while unread and (data := await receive(min(unread, _CHUNK))):
            unread -= len(data)
            yield data
            await asyncio.sleep(0)  # A read that need not wait gives no turn to a timeout, or to another task.
