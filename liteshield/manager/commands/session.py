"""The manager's end of the conversation with one sandbox's housekeeper, in the running event loop."""

import asyncio
import contextlib
import itertools
import json
import socket
from collections.abc import Callable
from functools import partial

from liteshield.errors import LiteShieldError
from liteshield.manager.commands.command import Command, Denial, ForgedFrameError, Notice
from liteshield.manager.commands.frames import FIRST_CREDIT, HEADER, LARGEST_PIECE, Kind, Request, encode_start

_CHUNK = 256 << 10
_NOTICES_AT_ONCE = 1024
_MOST_UNSENT = 256 << 20
"""The housekeeper takes what it has asked for at once. One that only asks must not use up the manager's memory."""


class Session:
    def __init__(self, commands: socket.socket, notices: socket.socket) -> None:
        """The sockets stay the caller's."""
        self.on_notice: Callable[[Notice], None] = lambda _: None
        """Is told of all, whichever process has caused them."""
        self.is_closed = False
        self._loop = asyncio.get_running_loop()
        self._ready: asyncio.Future[bool] = self._loop.create_future()
        self._socket, self._notices = commands, notices
        self._unread, self._unsent = bytearray(), bytearray()
        self._numbers = itertools.count(1)
        self._commands: dict[int, Command] = {}
        for each, take in ((commands, self._receive), (notices, self._take_notices)):
            each.setblocking(False)
            self._loop.add_reader(each, take)

    async def ready(self) -> bool:
        """False if the sandbox has ended before it could take a command."""
        return await asyncio.shield(self._ready)

    def start(self, request: Request, window: int = FIRST_CREDIT) -> Command:
        payload = encode_start(request)
        if self.is_closed:
            raise LiteShieldError("the sandbox has ended", "start it again")
        number = next(self._numbers)
        command = self._commands[number] = Command(partial(self._send, number), request.outputs, window)
        self._send(number, Kind.START, payload=payload)
        return command

    def close(self) -> None:
        """The sandbox ends, if it has not."""
        if self.is_closed:
            return
        self._take_notices()
        self.is_closed = True
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._loop.remove_reader(self._notices)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        if not self._ready.done():
            self._ready.set_result(False)
        while self._commands:
            self._commands.popitem()[1].lose()

    def _send(
        self, number: int, kind: Kind, stream: int = 0, value: int = 0, payload: bytes | memoryview = b""
    ) -> None:
        if self.is_closed:
            return
        was_idle = not self._unsent
        self._unsent += HEADER.pack(len(payload), kind, stream, number, value)
        self._unsent += payload
        if len(self._unsent) > _MOST_UNSENT:
            self._loop.call_soon(self.close)
        elif was_idle and not self._flush():
            self._loop.add_writer(self._socket, self._flush_rest)

    def _flush(self) -> bool:
        try:
            del self._unsent[: self._socket.send(self._unsent, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The reader learns that the sandbox has ended.
        return not self._unsent

    def _flush_rest(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._socket)

    def _receive(self) -> None:
        try:
            if not (data := self._socket.recv(_CHUNK)):
                raise ConnectionResetError
            self._unread += data
            del self._unread[: self._take_frames()]
        except BlockingIOError:
            pass
        except (OSError, ForgedFrameError):
            self.close()

    def _take_frames(self) -> int:
        """Returns how many bytes they took."""
        start = 0
        while len(self._unread) - start >= HEADER.size:
            size, kind, stream, number, value = HEADER.unpack_from(self._unread, start)
            end = start + HEADER.size + size
            if size > LARGEST_PIECE:
                raise ForgedFrameError
            if end > len(self._unread):
                break
            self._take_frame(number, kind, stream, value, bytes(self._unread[end - size : end]))
            start = end
        return start

    def _take_frame(self, number: int, kind: int, stream: int, value: int, payload: bytes) -> None:
        if kind == Kind.READY and not self._ready.done():
            self._ready.set_result(True)
        elif command := self._commands.get(number):
            if kind == Kind.ENDED:
                self._take_notices()
            command.take_frame(kind, stream, min(value, LARGEST_PIECE) if kind == Kind.WANTS_INPUT else value, payload)
            if command.is_over:
                del self._commands[number]

    def _take_notices(self) -> None:
        for _ in range(_NOTICES_AT_ONCE):
            try:
                datagram = self._notices.recv(_CHUNK)
            except OSError:
                return
            if not datagram:
                self._loop.remove_reader(self._notices)
                return
            told = json.loads(datagram)
            told["message"] = told["message"].rstrip()
            notice = Notice(Denial(*(told[key] for key in Denial._fields)), told["is_doubtful"])
            self.on_notice(notice)
            if command := self._commands.get(told["command"]):
                command.take_notice(notice)
            elif not told["command"] and not told["process"]:
                # The gateway cannot tell which process has sent a request.
                for command in self._commands.values():
                    command.take_notice(notice)
