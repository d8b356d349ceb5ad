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
    """Removes a file or a whole tree of any depth, if it is there. It stops with an error at another file system."""
    if _remove_unless_filled(folder, name):
        return
    # For each open level: its parent, its name there, and the names in it that are still to go.
    way: list[tuple[os.stat_result, str, list[str]]] = []
    current = os.dup(folder)
    try:
        entering: str | None = name
        while entering or way:
            if entering:
                parent, current = os.fstat(current), _step(current, entering)
                way.append((parent, entering, os.listdir(current)))
            parent, own_name, left = way[-1]
            entering = next((each for each in _popping(left) if not _remove_unless_filled(current, each)), None)
            if not entering:
                way.pop()
                current = _step(current, "..") if way else _replace(current, os.dup(folder))
                if not os.path.samestat(os.fstat(current), parent):
                    raise OSError(errno.ESTALE, f"{own_name} was moved while it was being removed")
                os.rmdir(own_name, dir_fd=current)
    finally:
        os.close(current)


def _popping(names: list[str]) -> Iterator[str]:
    while names:
        yield names.pop()


def _replace(old: int, new: int) -> int:
    os.close(old)
    return new


def _step(folder: int, name: str) -> int:
    return _replace(folder, os.open(name, FOLDER_FLAGS, dir_fd=folder))


def _remove_unless_filled(folder: int, name: str) -> bool:
    """Returns false for a folder that has entries, which it opens up to its owner."""
    status = look(folder, name)
    if status is None:
        return True
    if not stat.S_ISDIR(status.st_mode):
        os.unlink(name, dir_fd=folder)
        return True
    try:
        os.rmdir(name, dir_fd=folder)
        return True
    except OSError as error:
        # A mount point is EBUSY, whether it is empty or not.
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
    if status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
        with closing(os.open(name, FOLDER_FLAGS | os.O_PATH, dir_fd=folder)) as closed:
            os.chmod(f"/proc/self/fd/{closed}", stat.S_IRWXU)
    return False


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
