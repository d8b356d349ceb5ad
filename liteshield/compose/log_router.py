"""Where all that happens in a composition goes: to the logger, and to the commands that are watching.

The supervisor never reads a workload's pipes. It passes the logger's notices on without looking into them.
"""

import asyncio
import contextlib
import dataclasses
import json
import os
import select
import socket
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from liteshield.compose import logs
from liteshield.compose.events_file import EventsFile
from liteshield.compose.logger import ANSWER, EVENTS_FULL, start_logger
from liteshield.compose.state import State
from liteshield.errors import LiteShieldError
from liteshield.manager.protocol import Message, Status, encode
from liteshield.system.process import is_ready

Content = Literal["out", "err", "events", "check"]

_BACKLOG_BYTES = 4 << 20
_CHUNK = 256 << 10


@dataclass(eq=False)
class Watcher:
    """A connected command. One that reads too slowly misses output, and never holds the workloads up."""

    writer: asyncio.StreamWriter
    statuses: bool = False
    output: bool = False
    only: Collection[str] = ()
    _missed: int = 0

    def send(self, message: Message) -> None:
        self._write(encode(message))

    def offer(self, notice: bytes, lines: int = 0) -> None:
        if self.writer.transport.get_write_buffer_size() > _BACKLOG_BYTES * (1 if lines else 2):
            self._missed += lines
            return
        if self._missed:
            self.send({"kind": "missed", "lines": self._missed})
            self._missed = 0
        self._write(notice)

    def _write(self, notice: bytes) -> None:
        if not self.writer.is_closing():
            self.writer.write(notice)


@dataclass
class Pipe:
    writer: int
    """For the sandbox."""
    last_lines: list[str] = field(default_factory=list)
    """Of a health check, once the pipe is closed."""


class LogRouter:
    def __init__(self, state: State, events: EventsFile | None, is_audit: bool) -> None:
        """`events` replaces the state directory's file. The caller must have started no thread."""
        self.watchers: set[Watcher] = set()
        self._events = events
        self._link, theirs = socket.socketpair()
        with theirs:
            self._logger = start_logger(state, is_audit, theirs)
        self._link.setblocking(False)
        self._unread = bytearray()
        self._is_lost = False
        self._on_loss: Callable[[], None] = lambda: None

    def attend(self, on_loss: Callable[[], None]) -> None:
        """In the event loop. `on_loss` is called if the logger ends."""
        self._on_loss = on_loss
        asyncio.get_running_loop().add_reader(self._link, self._take_notices)
        if self._events and self._events.is_rotated:
            self._send([False, "events_to"], [self._events.descriptor])

    def flush(self) -> None:
        """Returns once every note is in its log and with the watchers, as is all that came through closed pipes."""
        self._ask("flush")

    def close(self) -> None:
        self.flush()
        asyncio.get_running_loop().remove_reader(self._link)
        self._is_lost = True
        self._logger.close()

    def follow(self, watcher: Watcher) -> int:
        """Returns the time up to which all output is in the files. The watcher gets the rest."""
        moment = self._ask("forward", True)
        watcher.output = True
        return int(moment or 0)

    def forget(self, watcher: Watcher) -> None:
        self.watchers.discard(watcher)
        if watcher.output and not any(each.output for each in self.watchers):
            self._send([False, "forward", False])

    def status(self, status: Status) -> None:
        for watcher in self.watchers:
            if watcher.statuses:
                watcher.offer(encode({"kind": "status", "status": dataclasses.asdict(status)}))

    def note(self, workload: str, text: str, stream: logs.Stream = "note") -> None:
        self._send([False, "remark", workload, stream, text])
        # Watchers must get it before the status that follows. Otherwise the wait would only slow `down`.
        if any(watcher.output for watcher in self.watchers):
            self.flush()

    def begin(self, workload: str) -> None:
        self._send([False, "begin", workload])

    def recent(self, workload: str) -> list[str]:
        """Its last lines since `begin`."""
        return self._ask("recent", workload) or []

    @contextlib.contextmanager
    def pipe(self, workload: str, content: Content) -> Iterator[Pipe]:
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        self._send([False, "open", writer, workload, content], [reader])
        os.close(reader)
        pipe = Pipe(writer)
        try:
            yield pipe
        finally:
            if content == "check":
                pipe.last_lines = self._ask("close", writer) or []
            else:
                self._send([False, "close", writer])
            os.close(writer)

    @contextlib.contextmanager
    def events(self, workload: str) -> Iterator[int]:
        """The descriptor to which a sandbox writes its events."""
        if self._events and not self._events.is_rotated:
            yield self._events.descriptor
        else:
            with self.pipe(workload, "events") as pipe:
                yield pipe.writer

    def _rotate_events(self, workload: str) -> None:
        assert self._events
        try:
            if self._events.rotate():
                self.note(workload, "the oldest of the rotated events files was removed")
        except (LiteShieldError, OSError) as error:
            cause = error.message if isinstance(error, LiteShieldError) else error.strerror
            self.note(workload, f"cannot rotate the events file, so it goes on growing: {cause}")
        else:
            self._send([False, "events_to"], [self._events.descriptor])

    def _ask(self, *request: object) -> Any:
        """None if the logger has ended. Notices that it sent before its answer are passed on first."""
        self._send([True, *request])
        while not self._is_lost:
            for line in self._lines():
                if line.startswith(ANSWER):
                    asyncio.get_running_loop().call_soon(self._take_notices)
                    return json.loads(line[len(ANSWER) :])
                self._pass_on(line)
            self._await_logger(select.POLLIN)
        return None

    def _send(self, request: list[object], descriptors: Sequence[int] = ()) -> None:
        data = json.dumps(request).encode() + b"\n"
        while data and not self._is_lost:
            try:
                data, descriptors = data[socket.send_fds(self._link, [data], descriptors) :], ()
            except BlockingIOError:
                # It may itself be waiting for room.
                self._await_logger(select.POLLIN | select.POLLOUT)
                asyncio.get_running_loop().call_soon(self._take_notices)
            except ConnectionError:
                self._lose()

    def _await_logger(self, events: int) -> None:
        is_ready(self._link.fileno(), None, events)
        self._receive()

    def _receive(self) -> None:
        with contextlib.suppress(BlockingIOError):
            try:
                data = self._link.recv(_CHUNK)
            except ConnectionError:
                data = b""
            self._unread += data
            if not data:
                self._lose()

    def _lose(self) -> None:
        if not self._is_lost:
            self._is_lost = True
            asyncio.get_running_loop().remove_reader(self._link)
            self._on_loss()

    def _lines(self) -> Iterator[bytes]:
        while end := self._unread.find(b"\n") + 1:
            line = bytes(self._unread[:end])
            del self._unread[:end]
            yield line

    def _take_notices(self) -> None:
        self._receive()
        for line in self._lines():
            self._pass_on(line)

    def _pass_on(self, line: bytes) -> None:
        if line.startswith(EVENTS_FULL):
            # Not here, where an answer of the logger's may be awaited.
            asyncio.get_running_loop().call_soon(self._rotate_events, line.split()[1].decode())
            return
        workload, count, notice = line.split(b" ", 2)
        for watcher in self.watchers:
            if watcher.output and (not watcher.only or logs.is_chosen(workload.decode(), watcher.only)):
                watcher.offer(notice, int(count))
