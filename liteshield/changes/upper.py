"""Reads the upper layer of an overlay. The workload chose every name, link and mode in it."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from liteshield.changes import attributes, marks
from liteshield.system import folders

_OPAQUE = "user.overlay.opaque"
_ORIGIN = "user.overlay.origin"
_MOUNT_POINT = "user.liteshield.mount-point"
MARKS = (_OPAQUE, _ORIGIN, _MOUNT_POINT, *marks.NAMES)


def is_whiteout(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def is_opaque(folder: int) -> bool:
    """Whether the folder took the place of the source's, whose entries are then gone."""
    try:
        return os.getxattr(folder, _OPAQUE) == b"y"
    except OSError as error:
        if error.errno != errno.ENODATA:
            raise
        return False


def is_mount_point(own: attributes.Attributes) -> bool:
    """Whether the host engine made the entry, only to mount something on it or beneath it."""
    return _MOUNT_POINT in own


def is_from_source(own: attributes.Attributes) -> bool:
    """Whether the entry was copied up, under this name or another."""
    return _ORIGIN in own


def attributes_of(folder: int, name: str, status: os.stat_result) -> dict[str, bytes]:
    kind = stat.S_IFMT(status.st_mode)
    if status.st_mode & stat.S_IRUSR or kind not in (stat.S_IFREG, stat.S_IFDIR):
        return attributes.read(f"/proc/self/fd/{folder}/{name}", follow=False)
    with _entered(folder, name, kind, stat.S_IRUSR) as descriptor:
        return attributes.read(descriptor)


@contextmanager
def _entered(parent: int, name: str, kind: int, needed: int) -> Iterator[int]:
    """Opens a file or folder, and lends its owner the permissions that the workload took away."""
    with folders.closing(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)) as pinned, ExitStack() as lent:
        mode, spelling = os.fstat(pinned).st_mode, f"/proc/self/fd/{pinned}"
        if stat.S_IFMT(mode) != kind:
            raise OSError(errno.ESTALE, "it changed while it was read")
        if mode & needed != needed and os.geteuid() != 0:
            os.chmod(spelling, stat.S_IMODE(mode) | needed)
            lent.callback(os.chmod, spelling, stat.S_IMODE(mode))
        with folders.closing(os.open(spelling, os.O_RDONLY)) as descriptor:
            yield descriptor


@contextmanager
def folder_at(parent: int, names: Sequence[str]) -> Iterator[int]:
    with ExitStack() as way:
        for name in names:
            parent = way.enter_context(_entered(parent, name, stat.S_IFDIR, stat.S_IRUSR | stat.S_IXUSR))
        yield parent


@contextmanager
def file_in(folder: int, name: str) -> Iterator[BinaryIO]:
    with (
        _entered(folder, name, stat.S_IFREG, stat.S_IRUSR) as descriptor,
        open(descriptor, "rb", closefd=False) as file,
    ):
        yield file


@contextmanager
def file_at(store: int, path: str) -> Iterator[BinaryIO]:
    *way, name = path.split("/")
    with folder_at(store, ["upper", *way]) as folder, file_in(folder, name) as file:
        yield file
