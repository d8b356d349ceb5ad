"""The files of an image, in a folder or in a tar archive."""

import os
import posixpath
import stat
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

from liteshield.errors import quoted
from liteshield.images.compression import DECODING_ERRORS
from liteshield.images.errors import ImageError
from liteshield.system.paths import normal

ImageFiles = Callable[[str], IO[bytes] | None]
"""Opens a file by its name, or returns None if there is none."""

FORMS = "give an OCI layout, an OCI archive, or what `docker save` wrote"
_MAX_LINKS = 8
_MAX_HEADER_BYTES = 1 << 20
_EXTENDED = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE, *(b"L", b"K"))


class BoundedEntry(tarfile.TarInfo):
    """Python reads an extended header whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.size < 0 or (self.type in _EXTENDED and self.size > _MAX_HEADER_BYTES):
            raise ImageError(f"a tar header claims {self.size} bytes")
        entry: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        if entry.size < 0:
            raise ImageError(f"a tar header claims {entry.size} bytes")
        return entry


def open_files(source: int) -> ImageFiles:
    """`source` is a folder, or an archive that is not compressed."""
    if stat.S_ISDIR(os.fstat(source).st_mode):
        return lambda name: _open_file(source, _inside(name))
    os.lseek(source, 0, os.SEEK_SET)
    with reading_archive():
        archive = tarfile.TarFile(fileobj=os.fdopen(source, "rb", closefd=False), tarinfo=BoundedEntry)
        members = {_inside(member.name): member for member in archive}
    return lambda name: _open_member(archive, members, name)


@contextmanager
def reading_archive() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, ValueError, RecursionError, *DECODING_ERRORS) as error:
        raise ImageError(f"it is not a whole tar archive ({error})", FORMS) from error


def _inside(name: str) -> str:
    return normal(name)[1:]


def _open_file(folder: int, name: str) -> IO[bytes] | None:
    try:
        if not stat.S_ISREG(os.stat(name, dir_fd=folder).st_mode):
            return None
    except (OSError, ValueError):
        return None
    try:
        return open(os.open(name, os.O_RDONLY, dir_fd=folder), "rb")
    except PermissionError as error:
        hint = "check its mode; if a link leads out of the image's folder, copy the folder with `cp -rL`"
        raise ImageError(f"cannot read {quoted(name)}: {error.strerror}", hint) from error


def _open_member(archive: tarfile.TarFile, members: dict[str, tarfile.TarInfo], name: str) -> IO[bytes] | None:
    """Docker writes a layer that occurs twice as a link."""
    for _ in range(_MAX_LINKS):
        member = members.get(_inside(name))
        if member is None or not (member.issym() or member.islnk()):
            return archive.extractfile(member) if member and member.isreg() else None
        name = posixpath.join(posixpath.dirname(name) if member.issym() else "", member.linkname)
    return None
