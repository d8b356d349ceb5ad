"""What an overlay's source held as the run began, by which a later change to it is noticed."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from liteshield.changes import attributes
from liteshield.changes.hidden import Hidden
from liteshield.system import folders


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

    def __init__(
        self, stamps: dict[str, Stamp], started: int, folder_attributes: dict[str, dict[str, str]], hidden: Hidden
    ) -> None:
        self.stamps = stamps
        self.started = started
        """When the run began, in nanoseconds. The first release did not record it, and has 0."""
        self.folder_attributes = folder_attributes
        """The data attributes of the folders that had any, in hexadecimal."""
        self.hidden = hidden
        """What the run could not see. It has no stamps."""
        self.covered: set[str] = set()
        """Where another mount, such as a `hidden` one, took the place of the source's files."""
        self._names: defaultdict[str, list[str]] = defaultdict(list)
        for path in stamps:
            parent, _, name = path.rpartition("/")
            self._names[parent].append(name)

    @property
    def has_attributes(self) -> bool:
        """Whether an attribute that the run's copy lacks was removed. With a `size`, the first release saved none."""
        return bool(self.started)

    def names_in(self, path: str) -> list[str]:
        return self._names.get(path, [])

    def beneath(self, path: str) -> Iterator[str]:
        """Parents first."""
        for name in self.names_in(path):
            yield f"{path}/{name}"
            yield from self.beneath(f"{path}/{name}")


def take_baseline(source: int, hidden: Hidden) -> Baseline:
    started, stamps, folder_attributes = time.time_ns(), {}, {}
    for path, status in folders.walk(source):
        if hidden.holds(path, status.st_mode):
            continue
        stamps[path] = Stamp.of(status)
        if stat.S_ISDIR(status.st_mode):
            # If they cannot be read now, `apply` removes none of them.
            with suppress(OSError):
                if data := attributes.data(attributes.read(f"/proc/self/fd/{source}/{path}", follow=False)):
                    folder_attributes[path] = {name: value.hex() for name, value in data.items()}
    return Baseline(stamps, started, folder_attributes, hidden)
