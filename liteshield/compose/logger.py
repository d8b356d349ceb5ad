"""The confined process that reads what a composition's workloads write: their output, their checks' and their events.

The supervisor sends it requests, each a line of JSON, and with them the reading ends of pipes. It sends lines back:
`= JSON` answers a request, and `WORKLOAD COUNT NOTICE` is output for the commands that are watching.
`! WORKLOAD` says that an event of that workload has filled the file of `up --events`.
"""

import collections
import contextlib
import functools
import json
import os
import select
import socket
import sys
from collections.abc import Callable
from typing import NamedTuple

from liteshield.compose import logs
from liteshield.compose.events_file import FILE_BYTES
from liteshield.compose.state import State
from liteshield.confinement import EVENT_LOOP, FILES, Confined, Job, any_use_of
from liteshield.manager.protocol import encode
from liteshield.system import folders

ANSWER = b"="
EVENTS_FULL = b"!"

_CHUNK = 64 << 10
# The largest pipe that a user can ask for, by default.
_MOST_LEFT = 1 << 20
_EVENT_FILE_BYTES = 4 << 20
_EVENT_BYTES = 256 << 10
_EVIDENCE_LINES = 15
_CHECK_LINES = 5
_CALLS = {**FILES, **EVENT_LOOP, **any_use_of("rename", "recvmsg")}


def start_logger(state: State, is_audit: bool, supervisor: socket.socket) -> Confined:
    with folders.opened(state.path) as folder:
        job = Job(
            "liteshield-log",
            "keeping a composition's logs",
            _CALLS,
            descriptors=[supervisor.fileno()],
            writes=[folder],
            capabilities=["CAP_DAC_OVERRIDE"],
        )
        return Confined(job, lambda _: _Server(Logger(state, is_audit), supervisor).run())


class _GivenFile:
    """The file of `up --events`, which only the supervisor can rotate."""

    def __init__(self, descriptor: int, on_full: Callable[[str], None]) -> None:
        self.descriptor = descriptor
        self._on_full = on_full
        self._limit = FILE_BYTES

    def append(self, workload: str, data: bytes) -> None:
        while data:
            data = data[os.write(self.descriptor, data) :]
        if (size := os.fstat(self.descriptor).st_size) >= self._limit:
            self._limit = size + FILE_BYTES
            self._on_full(workload)


class Logger:
    def __init__(self, state: State, is_audit: bool) -> None:
        """The file of events has a bound, unless it is an audit's."""
        self.clock = logs.Clock()
        self.forward: Callable[[bytes], None] | None = None
        self._state = state
        self._events = logs.BoundedFile(state.events, sys.maxsize if is_audit else _EVENT_FILE_BYTES)
        self._given: _GivenFile | None = None
        self._lost_events = 0
        self._began: dict[str, int] = {}

    def output(self, workload: str, stream: logs.Stream, lines: list[bytes]) -> None:
        if not lines:
            return
        moment = self.clock.now()
        # A full disk must not stop the workloads, and watchers still get the lines.
        with contextlib.suppress(OSError):
            logs.log_file(self._state.logs, workload).append(logs.encode(moment, stream, lines))
        if self.forward:
            text = logs.decode(b"\n".join(lines).replace(b"\r\n", b"\n"))
            notice = {"kind": "output", "time": moment, "workload": workload, "stream": stream, "text": text}
            self.forward(f"{workload} {len(lines)} ".encode() + encode(notice))

    def remark(self, workload: str, stream: logs.Stream, text: str) -> None:
        self.output(workload, stream, text.encode(errors="backslashreplace").split(b"\n"))

    def send_events_to(self, descriptor: int, on_full: Callable[[str], None]) -> None:
        if self._given:
            os.close(self._given.descriptor)
        self._given = _GivenFile(descriptor, on_full)

    def events(self, workload: str, lines: list[bytes]) -> None:
        data = b"".join(line + b"\n" for line in lines)
        try:
            if self._given:
                self._given.append(workload, data)
            elif self._events.append(data):
                text = "the events file is full, so its oldest part was removed; `up --events` keeps more"
                self.remark(workload, "note", text)
        except OSError as error:
            earlier, self._lost_events = self._lost_events, self._lost_events + len(lines)
            if self._lost_events.bit_length() > earlier.bit_length():
                text = f"cannot write events: {error.strerror}; lines lost so far: {self._lost_events}"
                self.remark(workload, "note", text)

    def begin(self, workload: str) -> None:
        self._began[workload] = self.clock.now()

    def recent(self, workload: str) -> list[str]:
        """Its last lines since `begin`."""
        with contextlib.suppress(OSError):
            lines = logs.read_logs(self._state.logs, [workload], _EVIDENCE_LINES)
            return [line.text for line in lines if line.time > self._began.get(workload, 0)]
        return []


class _Pipe(NamedTuple):
    lines: logs.Lines
    deliver: Callable[[list[bytes]], None]
    kept: collections.deque[bytes]
    """The last lines of a health check."""


class _Server:
    def __init__(self, logger: Logger, supervisor: socket.socket) -> None:
        self._logger = logger
        self._supervisor = supervisor
        self._unread = b""
        self._received: collections.deque[int] = collections.deque()
        self._pipes: dict[int, _Pipe] = {}
        self._readers: dict[int, int] = {}
        """For the number by which the supervisor knows each pipe."""
        self._poll = select.epoll()
        self._poll.register(supervisor, select.EPOLLIN)

    def run(self) -> None:
        """Until the supervisor ends."""
        while True:
            ready = [descriptor for descriptor, _ in self._poll.poll()]
            for reader in ready:
                if reader in self._pipes:
                    self._read(reader)
            if self._supervisor.fileno() in ready and not self._take_requests():
                return

    def _take_requests(self) -> bool:
        data, descriptors, _, _ = socket.recv_fds(self._supervisor, _CHUNK, 1)
        self._received += descriptors
        *requests, self._unread = (self._unread + data).split(b"\n")
        handlers: dict[str, Callable[..., object]] = {
            "open": self._open,
            "close": self._close,
            "forward": self._forward,
            "events_to": self._events_to,
            "remark": self._logger.remark,
            "begin": self._logger.begin,
            "recent": self._logger.recent,
            "flush": lambda: None,
        }
        for wants_answer, name, *arguments in map(json.loads, requests):
            answer = handlers[name](*arguments)
            if wants_answer:
                self._supervisor.sendall(b"%s %s\n" % (ANSWER, json.dumps(answer).encode()))
        return bool(data)

    def _open(self, number: int, workload: str, content: str) -> None:
        reader = self._readers[number] = self._received.popleft()
        kept: collections.deque[bytes] = collections.deque(maxlen=_CHECK_LINES)
        deliveries: dict[str, Callable[[list[bytes]], None]] = {
            "out": functools.partial(self._logger.output, workload, "out"),
            "err": functools.partial(self._logger.output, workload, "err"),
            "events": functools.partial(self._logger.events, workload),
            "check": kept.extend,
        }
        lines = logs.Lines(_EVENT_BYTES if content == "events" else logs.LINE_BYTES)
        self._pipes[reader] = _Pipe(lines, deliveries[content], kept)
        self._poll.register(reader, select.EPOLLIN)

    def _close(self, number: int) -> list[str]:
        """Delivers what is left."""
        reader = self._readers.pop(number)
        for _ in range(_MOST_LEFT // _CHUNK):
            if not self._read(reader):
                break
        pipe = self._pipes.pop(reader)
        if last := pipe.lines.feed(b""):
            pipe.deliver(last)
        self._poll.unregister(reader)
        os.close(reader)
        return list(map(logs.decode, pipe.kept))

    def _read(self, reader: int) -> bool:
        try:
            data = os.read(reader, _CHUNK)
        except BlockingIOError:
            return False
        pipe = self._pipes[reader]
        if lines := pipe.lines.feed(data):
            pipe.deliver(lines)
        return bool(data)

    def _events_to(self) -> None:
        def on_full(workload: str) -> None:
            self._supervisor.sendall(b"%s %s\n" % (EVENTS_FULL, workload.encode()))

        self._logger.send_events_to(self._received.popleft(), on_full)

    def _forward(self, is_wanted: bool) -> int:
        self._logger.forward = self._supervisor.sendall if is_wanted else None
        return self._logger.clock.now()
