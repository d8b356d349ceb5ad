"""Copies between a command's streams and descriptors of the host.

A descriptor may be shared with the caller's shell, so it is never made non-blocking. It is asked whether it is ready,
and a write is then kept to what a ready pipe is sure to take. It is asked again after each wait, since another command
may share it and have come first.
"""

import asyncio
import contextlib
import os
import select
import stat

from liteshield.manager.commands.command import Command
from liteshield.manager.commands.frames import Output
from liteshield.manager.server import readable, writable
from liteshield.system.process import is_ready


async def write_all(descriptor: int, data: bytes) -> None:
    takes_any_size = not os.get_blocking(descriptor) or stat.S_ISREG(os.fstat(descriptor).st_mode)
    rest = memoryview(data)
    while rest:
        while not is_ready(descriptor, 0, select.POLLOUT):
            await writable(descriptor)
        with contextlib.suppress(BlockingIOError):
            rest = rest[os.write(descriptor, rest if takes_any_size else rest[: select.PIPE_BUF]) :]


async def copy_output(command: Command, output: Output, descriptor: int | None) -> OSError | None:
    """Until the next end, which `Command.read` explains. Returns the failure to write, unless the reader has gone."""
    try:
        while piece := await command.read(output):
            if descriptor is not None:
                await write_all(descriptor, piece)
    except OSError as error:
        command.close_output(output)
        return None if isinstance(error, ConnectionError) else error
    return None


async def copy_input(descriptor: int, command: Command) -> None:
    """Reads only what the command asks for, and returns once it will take no more."""

    async def copy() -> None:
        while size := await command.demand():
            while not is_ready(descriptor, 0):
                await readable(descriptor)
            try:
                data = os.read(descriptor, size)
            except BlockingIOError:
                continue
            except OSError:
                data = b""
            command.feed(data, is_last=not data)

    copying = asyncio.create_task(copy())
    try:
        await command.until(lambda: not command.takes_input)
    finally:
        copying.cancel()
        await asyncio.wait([copying])
