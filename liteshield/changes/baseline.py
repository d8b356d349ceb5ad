"""What an overlay's source held as the run began, by which a later change to it is noticed."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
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

    def is_moved(self, earlier: "Stamp") -> bool:
        """Whether at most a rename lies between the two, which changes only the ctime."""
        return self._replace(changed=0) == earlier._replace(changed=0)


class Baseline:
    """Paths are relative to the source, which is itself ""."""

    def __init__(self, stamps: dict[str, Stamp]) -> None:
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
