"""Each kind of report, the requests about streams, and processes that come and go."""

import struct
import termios
from collections.abc import Iterator
from select import POLLIN, POLLOUT

from tests.fuzz.seeds.steps import scribble, step, text, words_of

_REQUEST, _SCRIBBLE, _ANNOUNCE, _SIGNAL, _FORWARD, _TYPE = range(6)
_REPORT, _POLL, _STAT, _CONTROL = range(4)
_MAILBOX = 1
_ENDPOINTS, _WATCHERS, _WATCHER_EXTENT, _BUCKETS, _FOREGROUND = range(4, 9)
_WORDS = words_of("core")


def _request(operation: int, first: int, second: int = 0, content: str = "", syscall: int = 1) -> bytes:
    return step(_REQUEST, 4, operation, syscall, first, second, rest=text(content, _WORDS))


def _series() -> Iterator[list[bytes]]:
    for content in ("/path not found", "{1}{1}{0}"):
        yield [_request(_REPORT, kind, 0, content, syscall) for kind in range(8) for syscall in (1, 9)]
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


def seeds() -> Iterator[bytes]:
    for series in map(b"".join, _series()):
        yield from (step(plan) + series for plan in (0, 5, 10))
