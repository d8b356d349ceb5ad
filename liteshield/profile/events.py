"""Reads what `run --events` wrote."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from liteshield.errors import LiteShieldError, Origin, failing_as

_MAX_LINE = 1 << 16
_HINT = "give a file that `liteshield run --events` wrote"


class Event(NamedTuple):
    """The workload chose `target`, so nothing about it can be assumed."""

    kind: str
    target: str
    call: str


def read_events(paths: Iterable[str]) -> list[Event]:
    """Each distinct event once. Raises `LiteShieldError`."""
    return list(dict.fromkeys(event for path in paths for event in _read(path)))


def _read(path: str) -> Iterator[Event]:
    with failing_as(f"cannot read {path}", _HINT), open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
            if line.strip():
                yield _parse(line, Origin.named(path).at(number, 1))


def _parse(line: str, origin: Origin) -> Event:
    try:
        data = json.loads(line)
    except (ValueError, RecursionError):
        raise LiteShieldError("the line is not JSON", _HINT, origin) from None
    match data:
        case {"kind": str(kind), "target": str(target)}:
            return Event(kind, target, str(data.get("call", "")))
    raise LiteShieldError('the line is not an event with a "kind" and a "target"', _HINT, origin)
