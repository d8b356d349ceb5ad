"""One connection, with or without TLS, that holds a bounded number of bytes in each direction."""

import asyncio
import contextlib
import socket
import struct
from typing import cast

_MOST_UNREAD = 256 * 1024
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Stream(asyncio.Protocol):
    """One task may read it while another writes. Unlike asyncio's streams, it says when an idle peer has spoken."""

    def __init__(self) -> None:
        self._transport: asyncio.Transport
        self._pieces: list[bytes] = []
        self._unread = 0
        self._has_ended = self._has_failed = False
        self._readable, self._writable = asyncio.Event(), asyncio.Event()
        self._writable.set()
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def is_quiet(self) -> bool:
        return not self._pieces and not self._has_ended

    async def read(self, patience: float | None = None) -> bytes:
        """Empty at an orderly end. Raises `TimeoutError`, or `ConnectionError` after all that came before a failure."""
        if self.is_quiet:
            self._readable.clear()
            async with asyncio.timeout(patience):
                await self._readable.wait()
        if not self._pieces and self._has_failed:
            raise ConnectionResetError("the connection was reset")
        data, self._pieces, self._unread = b"".join(self._pieces), [], 0
        if len(data) >= _MOST_UNREAD and not self._transport.is_closing():
            self._transport.resume_reading()
        return data

    async def write(self, data: bytes) -> None:
        if self._transport.is_closing():
            raise BrokenPipeError("the connection was closed")
        self._transport.write(data)
        await self._writable.wait()

    def close(self) -> None:
        """The peer gets what has been written, and then the end."""
        if not self._transport.is_closing():
            self._transport.close()

    def abort(self) -> None:
        """The peer sees a reset, so that it never takes a part for the whole."""
        if not self.closed.done():
            with contextlib.suppress(OSError):
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._socket: socket.socket = transport.get_extra_info("socket")

    def data_received(self, data: bytes) -> None:
        was_full = self._unread >= _MOST_UNREAD
        self._pieces.append(data)
        self._unread += len(data)
        if self._unread >= _MOST_UNREAD and not was_full:
            self._transport.pause_reading()
        self._readable.set()

    def eof_received(self) -> bool:
        """Returns whether writing goes on, which it cannot under asyncio's TLS."""
        self._has_ended = True
        self._readable.set()
        return self._transport.get_extra_info("sslcontext") is None

    def connection_lost(self, exc: Exception | None) -> None:
        self._has_failed = not self._has_ended
        self._has_ended = True
        self._readable.set()
        self._writable.set()
        if not self.closed.done():
            self.closed.set_result(None)

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
