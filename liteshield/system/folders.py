"""Walks and changes trees that somebody hostile has made, by descriptor, so that no link is ever followed."""

import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from liteshield.system import libc

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC
RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
_CHUNK = 1 << 20
MAX_DEPTH = 200
"""Each level takes a descriptor and a few frames of Python's stack."""


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def opened(path: str | os.PathLike[str], flags: int = os.O_RDONLY) -> AbstractContextManager[int]:
    """A folder that the caller has chosen, so links are followed."""
    return closing(os.open(path, flags | os.O_DIRECTORY))


def open_folder(root: int, names: Sequence[str], make: Callable[[int, str], None] | None = None) -> int:
    """A new descriptor for the folder that `names` lead to. A link on the way is ENOTDIR. `make` adds missing ones."""
    current = os.open(".", FOLDER_FLAGS, dir_fd=root)
    for name in names:
        with closing(current):
            if make and not look(current, name):
                make(current, name)
            current = os.open(name, FOLDER_FLAGS, dir_fd=current)
    return current


@contextmanager
def pinned(folder: int, name: str) -> Iterator[str]:
    """A path that leads to the entry itself, even to a link, whatever becomes of its name."""
    with closing(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)) as descriptor:
        yield f"/proc/self/fd/{descriptor}"


def look(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def read_file(folder: int, name: str, limit: int = -1) -> bytes:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder), "rb") as file:
        return file.read(limit)


def walk(folder: int, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Every path below the folder, sorted, parents first. What cannot be read, or lies too deep, is left out."""
    for name in sorted(os.listdir(folder)):
        try:
            status = os.lstat(name, dir_fd=folder)
            yield prefix + name, status
            if stat.S_ISDIR(status.st_mode) and prefix.count("/") <= MAX_DEPTH:
                with closing(os.open(name, FOLDER_FLAGS, dir_fd=folder)) as inner:
                    yield from walk(inner, f"{prefix}{name}/")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue


def remove(folder: int, name: str) -> None:
    """Removes a file or a whole tree, if it is there. It stops with an error at another file system."""
    status = look(folder, name)
    if status is None:
        return
    if not stat.S_ISDIR(status.st_mode):
        os.unlink(name, dir_fd=folder)
        return
    try:
        os.rmdir(name, dir_fd=folder)
        return
    except OSError as error:
        # A mount point is EBUSY, whether it is empty or not.
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
    if status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
        with closing(os.open(name, FOLDER_FLAGS | os.O_PATH, dir_fd=folder)) as closed:
            os.chmod(f"/proc/self/fd/{closed}", stat.S_IRWXU)
    with closing(os.open(name, FOLDER_FLAGS, dir_fd=folder)) as inner:
        for child in os.listdir(inner):
            remove(inner, child)
    os.rmdir(name, dir_fd=folder)


def data_chunks(source: int) -> Iterator[tuple[int, bytes]]:
    """A file's content without its holes, each piece with its offset."""
    offset, size = 0, os.fstat(source).st_size
    while offset < size:
        try:
            offset = os.lseek(source, offset, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            break
        end = os.lseek(source, offset, os.SEEK_HOLE)
        while offset < end and (chunk := os.pread(source, min(_CHUNK, end - offset), offset)):
            yield offset, chunk
            offset += len(chunk)


def copy_content(source: int, target: int) -> None:
    """Holes stay holes, or a file that cost the workload nothing could fill the disk."""
    for offset, chunk in data_chunks(source):
        written = 0
        while written < len(chunk):
            written += os.pwrite(target, chunk[written:], offset + written)
    os.ftruncate(target, os.fstat(source).st_size)


def sync(folder: int) -> None:
    """Makes all that was written to the folder's file system durable."""
    libc.call("syncfs", folder)


def rename(old: str, new: str, flags: int, folder: int = libc.AT_FDCWD) -> None:
    """A file system that does not know the flags gives EINVAL."""
    libc.call("renameat2", folder, old, folder, new, flags)
