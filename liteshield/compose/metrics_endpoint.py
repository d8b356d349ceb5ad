"""Serves a composition's metrics over HTTP.

Requests come from the network, so a confined child reads them. All that it can say to the supervisor is one byte, to
which that answers with a length and the text.
"""

import asyncio
import contextlib
import socket
import struct
import sys
import termios
from collections.abc import Callable
from http import HTTPStatus

from liteshield.compose.listeners import bind_port
from liteshield.confinement import ASYNCIO, Confined, Job, any_use_of, commands
from liteshield.errors import LiteShieldError, failing_as
from liteshield.manager.server import spawn
from liteshield.policy.composition import Metrics

_CALLS = {**ASYNCIO, **any_use_of("accept4"), "ioctl": commands(termios.FIONBIO)}
_LENGTH = struct.Struct("=I")
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_LONGEST_REQUEST = 16 << 10
_MOST_CLIENTS = 64
_PATIENCE = 30.0
_RETRY_PAUSE = 1.0
_REST_FACTOR = 4
"""After measuring, the supervisor rests this many times as long, so that scrapes cannot keep it from its work."""


class MetricsEndpoint:
    def __init__(self, render: Callable[[], str]) -> None:
        self.metrics: Metrics | None = None
        self._render = render
        self._serving: asyncio.Task[None] | None = None
        self._listener: socket.socket | None = None

    def differs_from(self, metrics: Metrics | None) -> bool:
        return (metrics and metrics.endpoint) != (self.metrics and self.metrics.endpoint)

    async def move_to(self, metrics: Metrics | None) -> None:
        """If that raises `LiteShieldError`, nothing is served."""
        if not self.differs_from(metrics):
            return
        if self._serving and self._listener:
            self._serving.cancel()
            await asyncio.wait([self._serving])
            self._listener.close()
        self.metrics = self._serving = self._listener = None
        if metrics:
            hint = "stop what listens there, or choose another address"
            with failing_as(f"cannot serve metrics at {metrics.endpoint}", hint, metrics.origin):
                self._listener = bind_port(*metrics.endpoint)
            self.metrics, self._serving = metrics, spawn(self._keep_serving(self._listener))

    async def _keep_serving(self, listener: socket.socket) -> None:
        while True:
            try:
                await self._attend_child(listener)
            except (LiteShieldError, OSError) as error:
                sys.stderr.write(f"the process that serves metrics has failed: {error}\n")
                sys.stderr.flush()
            await asyncio.sleep(_RETRY_PAUSE)

    async def _attend_child(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                ours.setblocking(False)
                theirs.setblocking(False)
                kept = [listener.fileno(), theirs.fileno()]
                job = Job("liteshield-http", "serving metrics", _CALLS, kept)
                child = Confined(
                    job, lambda _: asyncio.new_event_loop().run_until_complete(_Server(theirs).run(listener))
                )
            with contextlib.closing(child):
                while await loop.sock_recv(ours, 1):
                    began = loop.time()
                    text = self._render().encode()
                    rest = _REST_FACTOR * (loop.time() - began)
                    await loop.sock_sendall(ours, _LENGTH.pack(len(text)) + text)
                    await asyncio.sleep(rest)
                child.result()


class _Server:
    def __init__(self, supervisor: socket.socket) -> None:
        self._supervisor = supervisor
        self._asking: asyncio.Task[bytes] | None = None

    async def run(self, listener: socket.socket) -> None:
        clients: list[asyncio.Task[None]] = []
        while True:
            with contextlib.suppress(ConnectionError):
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
                clients = [*(each for each in clients if not each.done()), spawn(self._serve(client))]
            # The oldest makes room, so that clients which say nothing do not keep a scraper out.
            if len(clients) > _MOST_CLIENTS:
                clients.pop(0).cancel()
            await asyncio.sleep(0)

    async def _serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError):
            async with asyncio.timeout(_PATIENCE):
                words = await _read_request(client)
                status = _status_for(words)
                body = await self._ask() if status is HTTPStatus.OK else b"GET /metrics has the metrics\n"
                head = (
                    f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {_TEXT_FORMAT}\r\n"
                    f"Content-Length: {len(body)}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
                )
                answer = head.encode() + (b"" if words[:1] == [b"HEAD"] else body)
                await asyncio.get_running_loop().sock_sendall(client, answer)

    async def _ask(self) -> bytes:
        """Clients that ask at the same time share one answer."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._exchange())
        return await asyncio.shield(self._asking)

    async def _exchange(self) -> bytes:
        self._supervisor.send(b"?")
        (size,) = _LENGTH.unpack(await self._receive(_LENGTH.size))
        return await self._receive(size)

    async def _receive(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (part := await asyncio.get_running_loop().sock_recv(self._supervisor, size - len(data))):
                raise ConnectionResetError
            data += part
        return bytes(data)


async def _read_request(client: socket.socket) -> list[bytes]:
    """The words of its first line, or none if its headers do not end."""
    head = b""
    while b"\n\n" not in head.replace(b"\r", b""):
        room = _LONGEST_REQUEST - len(head)
        if not room or not (data := await asyncio.get_running_loop().sock_recv(client, room)):
            return []
        head += data
    return head.partition(b"\n")[0].split()


def _status_for(words: list[bytes]) -> HTTPStatus:
    if len(words) != 3 or not words[2].startswith(b"HTTP/1."):
        return HTTPStatus.BAD_REQUEST
    if words[1].partition(b"?")[0] != b"/metrics":
        return HTTPStatus.NOT_FOUND
    return HTTPStatus.OK if words[0] in (b"GET", b"HEAD") else HTTPStatus.METHOD_NOT_ALLOWED
