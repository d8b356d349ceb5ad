"""Resolves paths in an image's tree as a process inside it would: links and ".." never lead above its root."""

import errno
import os
import stat
from collections.abc import Callable, Sequence

from liteshield.system import folders

_MAX_LINKS = 40


def enter(root: int, names: Sequence[str], make: Callable[[int, str], None] | None = None) -> tuple[int, list[str]]:
    """A new descriptor for a folder, and its path without links. `make` creates those that are missing."""
    pending, links = list(reversed(names)), 0
    path: list[str] = []
    current = os.dup(root)
    try:
        while pending:
            name = pending.pop()
            if name in ("", "."):
                continue
            status = None if name == ".." else folders.look(current, name)
            if name == "..":
                path = path[:-1]
                following = folders.open_folder(root, path)
            elif status and stat.S_ISLNK(status.st_mode):
                if (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                target = os.readlink(name, dir_fd=current)
                pending += reversed(target.split("/"))
                path = [] if target.startswith("/") else path
                following = os.dup(root if target.startswith("/") else current)
            else:
                if len(path) == folders.MAX_DEPTH:
                    raise OSError(errno.ENAMETOOLONG, f"it lies over {folders.MAX_DEPTH} folders deep")
                if make and not status:
                    make(current, name)
                following = os.open(name, folders.FOLDER_FLAGS, dir_fd=current)
                path.append(name)
            os.close(current)
            current = following
    except BaseException:
        os.close(current)
        raise
    return current, path


def read_file(root: int, path: str, limit: int) -> bytes:
    """The start of a regular file, or nothing if the path leads to none."""
    for _ in range(_MAX_LINKS):
        *way, name = path.split("/")
        try:
            folder, real = enter(root, way)
            with folders.closing(folder):
                mode = os.lstat(name, dir_fd=folder).st_mode
                if stat.S_ISREG(mode):
                    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                        return file.read(limit)
                path = os.path.join("/", *real, os.readlink(name, dir_fd=folder))
        except OSError:
            break
    return b""
