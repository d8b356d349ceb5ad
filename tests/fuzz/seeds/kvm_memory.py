"""A mapping of each kind, and then each way to change it."""

from collections.abc import Iterator
from mmap import MAP_ANONYMOUS, MAP_PRIVATE, MAP_SHARED, PROT_EXEC, PROT_READ, PROT_WRITE

from tests.fuzz.seeds.steps import step

_MAP, _UNMAP, _PROTECT, _REMAP, _ADVISE, _FAULT, _MISS_PAGE = range(7)
_MAP_FIXED = 0x10
_MAY_MOVE, _FIXED, _DONT_UNMAP = 1, 2, 4
_WRITE_FAULT, _DONT_FORK = 1, 6


def _changes() -> Iterator[list[bytes]]:
    yield [step(_PROTECT, 7, 2, PROT_EXEC), step(_UNMAP, 8, 1), step(_MAP, 6, 1, PROT_READ, MAP_PRIVATE)]
    yield [step(_REMAP, 6, 4, 6), step(_REMAP, 6, 2, 5, _MAY_MOVE), step(_REMAP, 8, 4, 1)]
    yield [step(_REMAP, 6, 2, 2, _MAY_MOVE | _FIXED, 1), step(_REMAP, 8, 1, 1, _MAY_MOVE | _DONT_UNMAP)]
    yield [step(_ADVISE, 7, 2, _DONT_FORK), step(_MISS_PAGE), step(_FAULT, 7, 0, _WRITE_FAULT), step(_FAULT, 9)]
    yield [step(_MAP, -3, 2, PROT_READ, MAP_PRIVATE | _MAP_FIXED), step(_UNMAP, -3, 2)]


def seeds() -> Iterator[bytes]:
    for flags in (MAP_PRIVATE | MAP_ANONYMOUS, MAP_SHARED):
        start = step(_MAP, 6, 4, PROT_READ | PROT_WRITE, flags | _MAP_FIXED) + step(_FAULT, 6) + step(_FAULT, 9)
        yield from (start + b"".join(changes) for changes in _changes())
