"""An overlay's source as it is now. No link in it is followed."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import BinaryIO

from liteshield.errors import failing_as
from liteshield.system import folders


class PathError(OSError):
    """Its `filename` is the path in the source that was being worked on."""


@contextmanager
def naming(path: str) -> Iterator[None]:
    try:
        yield
    except PathError:
        raise
    except OSError as error:
        raise PathError(error.errno, error.strerror, path) from error


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def parents_of(path: str) -> Iterator[str]:
    """The nearest first, and without the source itself."""
    while path := parent_of(path):
        yield path


class Source:
    """Paths are relative to it, and it is itself the empty path."""

    def __init__(self, root: int) -> None:
        self.root = root

    def folder(self, path: str) -> AbstractContextManager[int]:
        return folders.closing(folders.open_folder(self.root, path.split("/") if path else []))

    @contextmanager
    def pinned(self, path: str) -> Iterator[str]:
        with self.parent(path) as (folder, name), folders.pinned(folder, name) as pinned:
            yield pinned

    @contextmanager
    def parent(self, path: str) -> Iterator[tuple[int, str]]:
        """The folder that holds `path`, and its last name."""
        above, _, name = path.rpartition("/")
        with self.folder(above) as folder:
            yield folder, name or "."

    def look(self, path: str) -> os.stat_result | None:
        try:
            with self.parent(path) as (folder, name):
                return folders.look(folder, name)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def names_in(self, path: str) -> list[str]:
        with self.folder(path) as folder:
            return os.listdir(folder)

    def link(self, path: str) -> str:
        with self.parent(path) as (folder, name):
            return os.readlink(name, dir_fd=folder)

    def open(self, path: str) -> BinaryIO:
        with self.parent(path) as (folder, name):
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.ESTALE, "it changed while it was read")
        return open(descriptor, "rb")


@contextmanager
def open_source(path: str) -> Iterator[Source]:
    """`path` had no link in it as the run began, so one that has appeared since leads somewhere else."""
    hint = "changes are compared with the folder that they were made on; put it back"
    with failing_as(f"cannot open the source {path}", hint):
        folder = os.open("/", os.O_PATH)
        for name in filter(None, path.split("/")):
            with folders.closing(folder):
                folder = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        with folders.closing(folder):
            root = folders.open_folder(folder, [])
    with folders.closing(root):
        yield Source(root)
