"""Waits for descriptors in the event loop, and reads the pipes that sandboxes write to."""

import asyncio
import os
from collections.abc import Callable

from liteshield.compose.logs import LINE_BYTES, Lines

_CHUNK = 64 << 10
# The largest pipe that a user can ask for, by default.
_MOST_LEFT = 1 << 20


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


class LinePipe:
    """A pipe whose lines go to `deliver` as they come. `writer` is for the sandbox."""

    def __init__(self, deliver: Callable[[list[bytes]], None], longest: int = LINE_BYTES) -> None:
        self._reader, self.writer = os.pipe()
        self._deliver = deliver
        self._lines = Lines(longest)
        os.set_blocking(self._reader, False)
        asyncio.get_running_loop().add_reader(self._reader, self._read)

    def __enter__(self) -> "LinePipe":
        return self

    def __exit__(self, *_: object) -> None:
        """Delivers what is left."""
        asyncio.get_running_loop().remove_reader(self._reader)
        for _chunk in range(_MOST_LEFT // _CHUNK):
            if not self._read():
                break
        self._pass_on(b"")
        os.close(self._reader)
        os.close(self.writer)

    def _read(self) -> bool:
        try:
            data = os.read(self._reader, _CHUNK)
        except BlockingIOError:
            return False
        self._pass_on(data)
        return True

    def _pass_on(self, data: bytes) -> None:
        if lines := self._lines.feed(data):
            self._deliver(lines)
