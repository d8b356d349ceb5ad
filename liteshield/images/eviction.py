"""Lists the cache's entries, and removes those that were used longest ago.

The launcher locks the folder of an entry before it mounts it, and a composition's supervisor that of each which it may
mount again. An entry loses its name before its lock is looked at for the last time, so no sandbox loses its files.
"""

import fcntl
import json
import os
import re
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from liteshield.errors import LiteShieldError
from liteshield.images import cache
from liteshield.policy.values import parse_size
from liteshield.system import folders

_LIMIT_VARIABLE = "LITESHIELD_IMAGE_CACHE_SIZE"
_DEFAULT_LIMIT = "20G"
_GRACE_SECONDS = 600
"""An entry that was handed out this recently may be about to be mounted."""
_NAME = re.compile(r"(?:fetched-)?[0-9a-f]{64}(?:-[0-9]+-[0-9]+)?")
_FIRST_BYTE = struct.Struct("hhqqi4x")
"""A `struct flock`. The lock is on the first byte."""

_held: dict[str, int] = {}


class Entry(NamedTuple):
    name: str
    image: str
    """The reference that it was fetched by, or the source that it was first unpacked from."""
    is_unpacked: bool
    size: int
    """In bytes on the disk."""
    used: float
    """When a run last asked for it, in seconds since 1970."""
    is_in_use: bool


def size_limit() -> int:
    try:
        return parse_size(os.environ.get(_LIMIT_VARIABLE) or _DEFAULT_LIMIT)
    except ValueError as error:
        raise LiteShieldError(f"{_LIMIT_VARIABLE}: {error.args[0]}", "write it as in 20G") from None


def hold(tree: str) -> None:
    """Keeps an unpacked image in the cache until this process ends."""
    if tree not in _held:
        with suppress(OSError):  # The launcher names a tree that is missing.
            _held[tree] = os.open(os.path.dirname(tree), folders.FOLDER_FLAGS)
            fcntl.fcntl(_held[tree], fcntl.F_OFD_SETLK, _FIRST_BYTE.pack(fcntl.F_RDLCK, os.SEEK_SET, 0, 1, 0))


def entries() -> list[Entry]:
    """The one that was used last comes first."""
    with cache.opened_if_present() as folder:
        return [] if folder is None else _entries_in(folder)


def make_room(limit: int) -> None:
    """After the cache has grown."""
    prune(limit, spares_since=time.time() - _GRACE_SECONDS)


def prune(limit: int = 0, spares_since: float | None = None) -> list[Entry]:
    """Removes entries until the rest take at most `limit` bytes, or are all in use. Returns those that it removed."""
    removed = []
    with cache.opened_if_present() as folder:
        if folder is None:
            return []
        _remove_drafts(folder)
        present = _entries_in(folder)
        excess = sum(entry.size for entry in present) - limit
        for entry in reversed(present):
            is_spared = spares_since is not None and entry.used >= spares_since
            if (excess > 0 or not limit) and not is_spared and _remove(folder, entry.name):
                removed.append(entry)
                excess -= entry.size
    return removed


def _entries_in(folder: int) -> list[Entry]:
    found = []
    for name in filter(_NAME.fullmatch, os.listdir(folder)):
        # Another command may remove it meanwhile.
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            folders.closing(folders.open_folder(folder, [name])) as own,
        ):
            image, size = _description(own)
            is_unpacked = not name.startswith("fetched-")
            found.append(Entry(name, image, is_unpacked, size, os.fstat(own).st_mtime, _is_in_use(own)))
    return sorted(found, key=lambda entry: entry.used, reverse=True)


def _description(entry: int) -> tuple[str, int]:
    """An earlier release wrote none."""
    with suppress(OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError):
        stored = json.loads(folders.read_file(entry, cache.DESCRIPTION, 1 << 16))
        return str(stored["image"]), max(int(stored["size"]), 0)
    return "", cache.size_of(entry)


def _is_in_use(entry: int) -> bool:
    found = fcntl.fcntl(entry, fcntl.F_OFD_GETLK, _FIRST_BYTE.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 1, 0))
    return bool(_FIRST_BYTE.unpack(found)[0] != fcntl.F_UNLCK)


@contextmanager
def _unless_being_made(folder: int, name: str) -> Iterator[bool]:
    with folders.closing(cache.open_lock(folder, name)) as lock:
        is_free = False
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        yield is_free


def _remove(folder: int, name: str) -> bool:
    draft = name + cache.DRAFT
    with _unless_being_made(folder, name) as is_free, suppress(FileNotFoundError):
        with folders.closing(folders.open_folder(folder, [name])) as entry:
            if not is_free or _is_in_use(entry):
                return False
            folders.remove(folder, draft)
            os.rename(name, draft, src_dir_fd=folder, dst_dir_fd=folder)
            if _is_in_use(entry):
                os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
                return False
        folders.remove(folder, draft)
        return True
    return False


def _remove_drafts(folder: int) -> None:
    """Those that a killed command has left."""
    for name in (each.removesuffix(cache.DRAFT) for each in os.listdir(folder) if each.endswith(cache.DRAFT)):
        if _NAME.fullmatch(name):
            with _unless_being_made(folder, name) as is_free:
                if is_free:
                    folders.remove(folder, name + cache.DRAFT)
