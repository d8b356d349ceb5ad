"""Where all that happens in a composition goes: to its files, and to the commands that are watching."""

import asyncio
import contextlib
import dataclasses
import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import BinaryIO

from liteshield.compose import logs
from liteshield.compose.state import State
from liteshield.control.protocol import Message, Status, encode

_EVENT_BYTES = 4 << 20
_BACKLOG_BYTES = 4 << 20


@dataclass(eq=False)
class Watcher:
    """A connected command. One that reads too slowly misses output, and never holds the workloads up."""

    writer: asyncio.StreamWriter
    statuses: bool = False
    output: bool = False
    only: Collection[str] = ()
    _missed: int = 0

    def send(self, message: Message) -> None:
        if not self.writer.is_closing():
            self.writer.write(encode(message))

    def offer(self, message: Message, lines: int = 0) -> None:
        if self.writer.transport.get_write_buffer_size() > _BACKLOG_BYTES * (1 if lines else 2):
            self._missed += lines
            return
        if self._missed:
            self.send({"kind": "missed", "lines": self._missed})
            self._missed = 0
        self.send(message)


class Journal:
    def __init__(self, state: State, events: BinaryIO | None, is_audit: bool) -> None:
        """`events` replaces the state directory's file, which has a bound unless it is an audit's."""
        self.clock = logs.Clock()
        self.watchers: set[Watcher] = set()
        self.events_file = events
        self._state = state
        self._own_events = logs.BoundedFile(state.events, sys.maxsize if is_audit else _EVENT_BYTES)
        self._lost_events = 0

    def status(self, status: Status) -> None:
        for watcher in self.watchers:
            if watcher.statuses:
                watcher.offer({"kind": "status", "status": dataclasses.asdict(status)})

    def output(self, workload: str, stream: logs.Stream, lines: list[bytes]) -> None:
        if not lines:
            return
        moment = self.clock.now()
        # A full disk must not stop the workloads, and watchers still get the lines.
        with contextlib.suppress(OSError):
            logs.log_file(self._state.logs, workload).append(logs.encode(moment, stream, lines))
        watchers = [each for each in self.watchers if each.output and (not each.only or workload in each.only)]
        if watchers:
            text = logs.decode(b"\n".join(lines).replace(b"\r\n", b"\n"))
            for watcher in watchers:
                watcher.offer(
                    {"kind": "output", "time": moment, "workload": workload, "stream": stream, "text": text}, len(lines)
                )

    def note(self, workload: str, text: str) -> None:
        self.output(workload, "note", text.encode(errors="backslashreplace").split(b"\n"))

    def events(self, workload: str, lines: list[bytes]) -> None:
        """Keeps a launcher's events, if they have no file of their own to go to."""
        try:
            if self._own_events.append(b"".join(line + b"\n" for line in lines)):
                self.note(workload, "the events file is full, so its oldest part was removed; `up --events` keeps all")
        except OSError as error:
            earlier, self._lost_events = self._lost_events, self._lost_events + len(lines)
            if self._lost_events.bit_length() > earlier.bit_length():
                self.note(workload, f"cannot write events: {error.strerror}; lines lost so far: {self._lost_events}")
