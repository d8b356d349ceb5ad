"""The files of an image, in a folder or in a tar archive."""

import os
import posixpath
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from liteshield.images.compression import DECODING_ERRORS, decompressed
from liteshield.images.errors import ImageError

Container = Callable[[str], IO[bytes] | None]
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


@contextmanager
def open_container(path: str) -> Iterator[Container]:
    if os.path.isdir(path):
        yield lambda name: _open_file(os.path.join(path, _inside(name)))
        return
    with ExitStack() as held:
        os.stat(path)
        if not (opened := _open_file(path)):
            raise ImageError("it is neither a folder nor a regular file", FORMS)
        file = held.enter_context(opened)
        try:
            if (content := decompressed(file)) is not file:
                file = held.enter_context(tempfile.TemporaryFile(dir="/var/tmp"))
                shutil.copyfileobj(content, file)
                file.seek(0)
            archive = held.enter_context(tarfile.open(fileobj=file, mode="r:", tarinfo=BoundedEntry))
            members = {_inside(member.name): member for member in archive}
        except (tarfile.TarError, ValueError, RecursionError, *DECODING_ERRORS) as error:
            raise ImageError(f"it is not a whole tar archive ({error})", FORMS) from error
        yield lambda name: _open_member(archive, members, name)


def _inside(name: str) -> str:
    return posixpath.normpath(f"/{name.lstrip('/')}")[1:]


def _open_file(path: str) -> IO[bytes] | None:
    return open(path, "rb") if os.path.isfile(path) else None


def _open_member(archive: tarfile.TarFile, members: dict[str, tarfile.TarInfo], name: str) -> IO[bytes] | None:
    """Docker writes a layer that occurs twice as a link."""
    for _ in range(_MAX_LINKS):
        member = members.get(_inside(name))
        if member is None or not (member.issym() or member.islnk()):
            return archive.extractfile(member) if member and member.isreg() else None
        name = posixpath.join(posixpath.dirname(name) if member.issym() else "", member.linkname)
    return None
