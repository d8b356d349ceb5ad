"""Finds the PID and lock files by which the workload keeps a second copy of itself from its data.

A PID in such a file means nothing to another sandbox, so the folder is mounted with `exclusive`, which holds in every
engine. native/fs/pid_files.c knows PID files by the same names.

A PID file counts if other files lie beside it. A lock file counts if it exists while the workload writes other files
there.
"""

import os
import re
from collections.abc import Iterator

from liteshield.system.paths import ancestors, parent, within

_PID_FILE = re.compile(r"(?:.*[._-])?pid(?:file)?", re.IGNORECASE)
_LOCK_FILE = re.compile(r"(?:.*[._-])?(?:lock|lck|lockfile)", re.IGNORECASE)
_LARGEST_GUARD = 128
"""Larger ones, such as Cargo.lock, are data."""


def is_guard(path: str) -> bool:
    name = os.path.basename(path)
    if _PID_FILE.fullmatch(name):
        return True
    return bool(_LOCK_FILE.fullmatch(name)) and _size(path) <= _LARGEST_GUARD


class Guards:
    def __init__(self) -> None:
        self._pid_files: set[str] = set()
        self._held: dict[str, dict[str, bool]] = {}
        """By folder, the lock files that exist, and whether data was written there meanwhile."""
        self._released: dict[str, str] = {}
        """By folder, a lock file that is gone, and that was held for the last data written there."""

    def write(self, path: str) -> None:
        """The workload has made the name, or opened it for writing."""
        name = os.path.basename(path)
        if _PID_FILE.fullmatch(name):
            self._pid_files.add(path)
        elif _LOCK_FILE.fullmatch(name):
            self._held.setdefault(parent(path), {}).setdefault(path, False)
        else:
            for folder in ancestors(path):
                self._released.pop(folder, None)
                if folder in self._held:
                    self._held[folder] = dict.fromkeys(self._held[folder], True)

    def remove(self, path: str, is_renamed: bool) -> None:
        """Git's kind of lock is about one file: it is renamed to that, or stands beside it for a moment."""
        is_about_one_file = is_renamed or (path.endswith(".lock") and os.path.isfile(path.removesuffix(".lock")))
        locks = self._held.get(parent(path), {})
        if locks.pop(path, False) and not is_about_one_file:
            self._released[parent(path)] = path
        if not locks:
            self._held.pop(parent(path), None)

    def of_data(self) -> Iterator[str]:
        """Those that guard data. /run holds none, and several servers share its folders."""
        held = (path for locks in self._held.values() for path, has_guarded in locks.items() if has_guarded)
        beside_data = (path for path in self._pid_files if _holds_data(parent(path)))
        for path in sorted({*filter(is_guard, held), *self._released.values(), *beside_data}):
            if not within(path, "/run"):
                yield path


def _size(path: str) -> int:
    try:
        return os.path.getsize(path) if os.path.isfile(path) else 0
    except OSError:
        return 0


def _holds_data(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any((entry.is_file() or entry.is_dir()) and not is_guard(entry.path) for entry in entries)
    except OSError:
        return False
