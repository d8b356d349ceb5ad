"""Follows a path's symbolic links under any root, as the kernel would, and remembers those on the way.

The walk goes by names. What opens its result follows no link, so one that appears meanwhile is an error.
"""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from liteshield.system import folders

_MOST_LINKS = 40


class Detour(NamedTuple):
    """`path` leads through `link`, whose own path holds no link."""

    link: str
    path: str


class Route(NamedTuple):
    path: str
    detours: tuple[Detour, ...]
    left: tuple[str, ...]
    """The folders that `..` climbed out of, which must exist too."""


def follow(path: str, target_of: Callable[[str], str | None], follows_last: bool = True) -> Route:
    """`target_of` is given paths with no link before their last name, and returns None for one that is no link."""
    names = _names(path)[::-1]
    current = "/"
    detours: list[Detour] = []
    left = []
    while names:
        name = names.pop()
        if name == "..":
            left.append(current)
            current = os.path.dirname(current)
            continue
        current = f"{current.rstrip('/')}/{name}"
        if not (names or follows_last or path.endswith(("/", "/."))) or len(detours) == _MOST_LINKS:
            continue
        if target := target_of(current):
            detours.append(Detour(current, os.path.normpath("/".join([current, *reversed(names)]))))
            names += reversed(_names(target))
            current = "/" if target.startswith("/") else os.path.dirname(current)
    return Route(current, tuple(detours), tuple(left))


def target_on_host(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def enter(root: int, path: str, make: Callable[[int, str], None] | None = None) -> tuple[int, list[str]]:
    """A new descriptor for a folder under `root`, and its names without links. `make` creates missing folders."""
    names = _names(path)
    if ".." not in names:
        # Most paths hold no link. One that does is ENOTDIR here.
        with suppress(NotADirectoryError):
            return _open_folder(root, names, make), names
    route = _follow_in_root(root, path)
    for left in route.left:
        os.close(_open_folder(root, _names(left), make))
    return _open_folder(root, _names(route.path), make), _names(route.path)


def read_in_root(root: int, path: str, limit: int) -> str:
    """The start of a regular file, without NULs, or nothing if the path leads to none."""
    with suppress(OSError):
        way, name = os.path.split(_follow_in_root(root, path).path)
        with folders.closing(_open_folder(root, _names(way))) as folder:
            if stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
                return folders.read_file(folder, name, limit).decode(errors="surrogateescape").replace("\0", "")
    return ""


def _follow_in_root(root: int, path: str) -> Route:
    def target_of(entry: str) -> str | None:
        way, name = os.path.split(entry)
        with suppress(FileNotFoundError), folders.closing(_open_folder(root, _names(way))) as folder:
            if stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
                return os.readlink(name, dir_fd=folder)
        return None

    route = follow(path, target_of)
    if len(route.detours) == _MOST_LINKS:
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    return route


def _open_folder(root: int, names: Sequence[str], make: Callable[[int, str], None] | None = None) -> int:
    if len(names) > folders.MAX_DEPTH:
        raise OSError(errno.ENAMETOOLONG, f"it lies over {folders.MAX_DEPTH} folders deep")
    return folders.open_folder(root, names, make)


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]
