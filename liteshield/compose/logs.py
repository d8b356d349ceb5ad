"""Workloads' output on disk. Each line is `NANOSECONDS STREAM TEXT`, and each workload keeps at most two files."""

import contextlib
import heapq
import re
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from liteshield.manager.directory import private

Stream = Literal["out", "err", "note"]
"""A note is the supervisor's own remark about the workload."""

FILE_BYTES = 1 << 20
LINE_BYTES = 16 << 10

_RECORD = re.compile(rb"^([0-9]{1,20}) (out|err|note) (.*)\n", re.MULTILINE)


class Line(NamedTuple):
    time: int
    workload: str
    stream: str
    text: str


class Clock:
    """The time of day, except that it never stands still or goes back, so that it orders all lines."""

    def __init__(self) -> None:
        self._last = 0

    def now(self) -> int:
        self._last = max(self._last + 1, time.time_ns())
        return self._last


class Lines:
    """Cuts a stream into whole lines, breaking those that are longer than `longest`."""

    def __init__(self, longest: int = LINE_BYTES) -> None:
        self._longest = longest
        self._rest = b""

    def feed(self, data: bytes) -> list[bytes]:
        """Empty `data` is the stream's end."""
        *lines, rest = (self._rest + data).split(b"\n")
        held = 0 if not data or not rest else (len(rest) - 1) % self._longest + 1
        if len(rest) > held:
            lines.append(rest[: len(rest) - held])
        self._rest = rest[len(rest) - held :]
        if max(map(len, lines), default=0) <= self._longest:
            return lines
        return [line[at : at + self._longest] for line in lines for at in range(0, len(line) or 1, self._longest)]


class BoundedFile:
    """Takes whole lines. When it is full, it replaces the file of the same name with `.1` added."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path = path
        self._limit = limit

    def create(self) -> None:
        with contextlib.suppress(OSError):
            open(self._path, "ab", opener=private).close()

    def append(self, data: bytes) -> bool:
        """Returns whether old lines were removed, or raises `OSError`.

        The file is opened each time, so that an idle workload holds no descriptor for it.
        """
        has_removed = False
        while data:
            with open(self._path, "ab", opener=private) as file:
                size = file.tell()
                fitting = data.rfind(b"\n", 0, max(self._limit - size, 0)) + 1 or (0 if size else len(data))
                file.write(data[:fitting])
            if data := data[fitting:]:
                has_removed |= _older(self._path).exists()
                self._path.replace(_older(self._path))
        return has_removed


def log_file(folder: Path, workload: str) -> BoundedFile:
    return BoundedFile(folder / f"{workload}.log", FILE_BYTES)


def encode(moment: int, stream: Stream, lines: list[bytes]) -> bytes:
    prefix = f"{moment} {stream} ".encode()
    return prefix + (b"\n" + prefix).join(lines) + b"\n"


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace").removesuffix("\r")


def is_chosen(log: str, names: Collection[str]) -> bool:
    """The log of a replica, as in web.2, goes by its workload's name too."""
    return log in names or log.partition(".")[0] in names


def logged_workloads(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.log"))


def read_logs(folder: Path, workloads: Iterable[str], tail: int | None = None) -> Iterator[Line]:
    """The workloads' lines in the order in which they came. `tail` counts for each."""
    return heapq.merge(*(_read(folder, workload, tail) for workload in workloads), key=lambda line: line.time)


def _read(folder: Path, workload: str, tail: int | None) -> Iterator[Line]:
    current = folder / f"{workload}.log"
    # The newer first: if it becomes the older in between, that is seen by its start.
    newer, older = _content(current), _content(_older(current))
    content = older if newer and older.startswith(newer) else older + newer
    if tail is not None:
        content = b"\n".join(content.rsplit(b"\n", tail + 1)[-tail - 1 :])
    for record in _RECORD.finditer(content):
        yield Line(int(record[1]), workload, record[2].decode(), decode(record[3]))


def _content(path: Path) -> bytes:
    with contextlib.suppress(FileNotFoundError), open(path, "rb", opener=private) as file:
        content = file.read(2 * FILE_BYTES)
        return content[: content.rfind(b"\n") + 1]
    return b""


def _older(path: Path) -> Path:
    return path.with_name(path.name + ".1")
