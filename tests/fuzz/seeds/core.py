"""Each kind of report, the requests about streams, and processes that come and go."""

import struct
import termios
from collections.abc import Iterator
from select import POLLIN, POLLOUT

from tests.fuzz.seeds.steps import scribble, step, text, words_of

_REQUEST, _SCRIBBLE, _ANNOUNCE, _SIGNAL, _FORWARD, _TYPE, _COMMANDS, _UPDATE, _OTHERS_REPORT = range(9)
_REPORT, _POLL, _STAT, _CONTROL, _CPU_CLOCK, _SCHEDULING, _AFFINITY = range(7)
_REPORT_KINDS, _READ_ONLY, _HIDDEN, _MOUNTS = 38, 11, 13, 7
_MAILBOX, _PROCESS_EXTENT = 1, 14
_ENDPOINTS, _WATCHERS, _WATCHER_EXTENT, _BUCKETS, _FOREGROUND = range(4, 9)
_WORDS = words_of("core")


def _request(operation: int, first: int, second: int = 0, content: str = "", syscall: int = 1) -> bytes:
    return step(_REQUEST, 4, operation, syscall, first, second, rest=text(content, _WORDS))


def _series() -> Iterator[list[bytes]]:
    for content in ("/path not found", "{1}{1}{0}"):
        yield [_request(_REPORT, kind, 0, content, syscall) for kind in range(10) for syscall in (1, 9)]
    yield [_request(_STAT, stream) for stream in range(3)] + [_request(_POLL, stream, POLLOUT) for stream in range(3)]
    commands = (termios.TCGETS, termios.TCSETS, termios.TCSETSF, termios.TCFLSH, termios.TIOCGWINSZ, termios.FIONREAD)
    yield [_request(_CONTROL, 0, command) for command in commands]
    yield [  # A sleeper, net, an epoll set that watches itself, and every other set wait for the terminal.
        scribble(_SCRIBBLE, _ENDPOINTS, 2, 16, struct.pack("<4Q3H", 1, 0, 0, 0, 1, 3, 2)),
        scribble(_SCRIBBLE, _WATCHERS, 3, 0, b"\2"),
        scribble(_SCRIBBLE, _WATCHER_EXTENT, 0, 0, b"\5"),
        scribble(_SCRIBBLE, _BUCKETS, 0, 0, struct.pack("<II", 1, 1)),
        _request(_POLL, 0, POLLIN),
        step(_TYPE),
    ]
    yield [step(_ANNOUNCE, 3, 4, 1, 0), step(_ANNOUNCE, 4, 5, 1, 1), step(_ANNOUNCE, 5, 9, 1, 0), step(_SIGNAL, 2, 0)]
    yield [scribble(_SCRIBBLE, _MAILBOX, 0, 12, b"\4")]  # A process has long held a lock.
    yield [step(_SIGNAL, 0, 1), scribble(_SCRIBBLE, _FOREGROUND, 0, 0, b"\4"), step(_FORWARD, 1), step(_SIGNAL, 1, 0)]
    yield [_request(operation, 4, 0, mask) for operation in (_CPU_CLOCK, _SCHEDULING, _AFFINITY) for mask in "\0\3"]
    yield [scribble(_SCRIBBLE, _MAILBOX, 0, 16, b"\7"), _request(_STAT, 0)]  # No process has the streams any more.
    yield [_request(_POLL, 0, POLLIN), scribble(_SCRIBBLE, _MAILBOX, 0, 16, b"\1")]
    yield [  # The workload ends before another process.
        scribble(_SCRIBBLE, _PROCESS_EXTENT, 0, 0, b"\x08"),
        step(_ANNOUNCE, 1, 2, 1, 0),
        step(_ANNOUNCE, 4, 4, 1, 0),
        _request(_STAT, 0, 0, "name"),
        step(_SIGNAL, 0, 2),
    ]
    yield [
        step(_COMMANDS, 0, rest=b"text"),
        scribble(_SCRIBBLE, _ENDPOINTS, 3, 0, b"\4"),
        step(_COMMANDS, 1),
        step(_UPDATE, -1),
        _request(_REPORT, 0),
        step(_COMMANDS, 2),
    ]
    yield [step(_OTHERS_REPORT, kind, 0, 0, rest=b"\x1b") for kind in range(_REPORT_KINDS)]
    yield [
        step(_OTHERS_REPORT, kind, mount, 1, rest=path)
        for kind in (_READ_ONLY, _HIDDEN)
        for mount in range(_MOUNTS + 1)
        for path in (b"path", b"path/a/b")
    ]


def seeds() -> Iterator[bytes]:
    for series in map(b"".join, _series()):
        yield from (step(plan) + series for plan in (0, 5, 10, 112))
