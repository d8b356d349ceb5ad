"""A guest's work on a plugin's mount, and each kind of lie in each kind of answer."""

import errno
from collections.abc import Iterator

from tests.fuzz.seeds import stored_files
from tests.fuzz.seeds.requests import attributes, contents, own_step, reading
from tests.fuzz.seeds.steps import number, step
from tests.fuzz.seeds.stored_files import ORDINARY_USER, READ_ONLY, WITH_USERS

_OTHER_VERSION, _WITHOUT_ROOT = 8, 16
_INSTEAD, _IN_RESULT, _IN_REPLY, _IN_DATA = range(4)
_STAT, _LOOKUP, _LIST, _READ, _MEASURE, _GET_ATTRIBUTE, _LIST_ATTRIBUTES, _WRITE, _CHANGE = range(1, 10)
_CREATE = 12
_NODE, _MODE, _LINKS, _SIZE, _NANOS = 2, 4, 5, 8, 14
"""In words of the reply."""
_NEXT, _TYPE, _NAME = 8, 17, 20
"""In bytes of a listing's first entry."""


def _lie(kind: int, operation: int, offset: int = 0, value: int = 0, content: str = "") -> bytes:
    return own_step(kind, rest=bytes([operation, 0]) + number(offset) + number(value), content=content)


def _lies() -> Iterator[tuple[bytes, Iterator[bytes]]]:
    for field, value in ((_NODE, 0), (_NODE, 1), (_MODE, 0o20666), (_LINKS, 0), (_SIZE, -1), (_NANOS, 1 << 30)):
        yield _lie(_IN_REPLY, _LOOKUP, field, value), contents("/work")
    for offset, content in ((_NEXT, "\0"), (_TYPE, " "), (_NAME, "/"), (_NAME, "..\0")):
        yield _lie(_IN_DATA, _LIST, offset, content=content), reading("/work")
    for operation in (_STAT, _READ, _WRITE, _CHANGE, _CREATE):
        yield from ((_lie(_INSTEAD, operation, value=value), stored_files.mappings()) for value in (0, -errno.ELOOP))
    for operation, value in ((_MEASURE, -1001), (_GET_ATTRIBUTE, 1 << 17), (_LIST_ATTRIBUTES, 3)):
        yield _lie(_IN_RESULT, operation, value=value), attributes("/work/file", 0)


def seeds() -> Iterator[bytes]:
    for steps in map(b"".join, stored_files.series()):
        yield from (step(choice) + steps for choice in (0, READ_ONLY, ORDINARY_USER, WITH_USERS))
    yield from (step(choice) + b"".join(contents("/work")) for choice in (_OTHER_VERSION, _WITHOUT_ROOT))
    yield from (step(0) + lie + b"".join(steps) for lie, steps in _lies())
