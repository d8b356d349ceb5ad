"""What an overlay's source held as the run began, by which a later change to it is noticed."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from liteshield import folders


class Stamp(NamedTuple):
    """Differs once a file has been changed or replaced. A folder's is its mode alone: its entries have their own."""

    mode: int
    inode: int = 0
    size: int = 0
    modified: int = 0
    changed: int = 0

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        if stat.S_ISDIR(status.st_mode):
            return cls(status.st_mode)
        return cls(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Baseline:
    """Paths are relative to the source, which is itself ""."""

    def __init__(self, stamps: Mapping[str, Stamp]) -> None:
        self.stamps = stamps
        self._names: defaultdict[str, list[str]] = defaultdict(list)
        for path in stamps:
            parent, _, name = path.rpartition("/")
            self._names[parent].append(name)

    def names_in(self, path: str) -> list[str]:
        return self._names.get(path, [])

    def beneath(self, path: str) -> Iterator[str]:
        """Parents first."""
        for name in self.names_in(path):
            yield f"{path}/{name}"
            yield from self.beneath(f"{path}/{name}")


def take_stamps(source: int) -> dict[str, Stamp]:
    return {path: Stamp.of(status) for path, status in folders.walk(source)}
