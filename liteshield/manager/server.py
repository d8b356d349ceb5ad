"""A manager's side of its control socket. It admits each command, reads its request, and sends the answer."""

import asyncio
import contextlib
import json
import os
import socket
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from liteshield.errors import LiteShieldError
from liteshield.manager.connection import admit
from liteshield.manager.protocol import Message, encode, error_notice

_LONGEST_REQUEST = 4 << 20

_Result = TypeVar("_Result")
_tasks: set[asyncio.Task[Any]] = set()


def spawn(job: Coroutine[Any, Any, _Result]) -> asyncio.Task[_Result]:
    """The event loop alone does not keep a task from being collected."""
    task = asyncio.create_task(job)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    await _until_ready(descriptor, loop.add_reader, loop.remove_reader)


async def writable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    await _until_ready(descriptor, loop.add_writer, loop.remove_writer)


async def _until_ready(
    descriptor: int, watch: Callable[[int, Callable[[], None]], None], forget: Callable[[int], bool]
) -> None:
    ready = asyncio.Event()
    watch(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        forget(descriptor)


@dataclass(frozen=True)
class Call:
    request: Message
    descriptors: list[int]
    """They are closed after the answer."""
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def hang_up(self) -> None:
        """Returns once the command has gone."""
        with contextlib.suppress(OSError):
            while await self.reader.read(4096):
                pass


Answer = Callable[[Call], Awaitable[Message | None]]
"""What it returns is added to the notice "done". A `LiteShieldError` is sent in that notice's place."""


async def serve(listener: socket.socket, answer: Answer) -> None:
    """Cancelling this leaves the calls that are under way."""
    listener.setblocking(False)
    while True:
        try:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:
            await asyncio.sleep(1)  # Out of descriptors, which the commands that end give back.
        else:
            spawn(_serve_one(connection, answer))


async def _serve_one(connection: socket.socket, answer: Answer) -> None:
    with contextlib.ExitStack() as resources, contextlib.suppress(OSError, ValueError):
        resources.enter_context(connection)
        descriptors: list[int] = []
        for _ in admit(connection, descriptors):
            await readable(connection.fileno())
        for descriptor in descriptors:
            resources.callback(os.close, descriptor)
        reader, writer = await asyncio.open_unix_connection(sock=connection.dup(), limit=_LONGEST_REQUEST)
        resources.callback(writer.close)
        call = Call(json.loads(await reader.readline()), descriptors, reader, writer)
        try:
            notice = {"kind": "done"} | (await answer(call) or {})
        except LiteShieldError as error:
            notice = error_notice(error)
        if not writer.is_closing():
            writer.write(encode(notice))


async def all_of(jobs: Iterable[Awaitable[None]]) -> None:
    """The first failure cancels the rest."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
