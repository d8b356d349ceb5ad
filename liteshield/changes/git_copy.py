"""Copies the refs and the new objects of a workload's repository into an empty folder. It runs in a confined child.

Only regular files with the names that Git gives such data are taken. So the copy has no hook, setting, alternate,
graft or link, and none of the indexes that Git would believe without checking, such as a commit graph.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import BinaryIO, NamedTuple

from liteshield.changes import upper
from liteshield.changes.source import Source
from liteshield.changes.store import Overlay, passing_over_moves
from liteshield.errors import LiteShieldError
from liteshield.system import folders

_REFS = re.compile(r"HEAD|packed-refs|refs/(?:heads|tags)/.+(?<!\.lock)|reftable/(?:tables\.list|[\w-]+\.ref)")
_REF_FOLDERS = re.compile(r"refs|refs/(?:heads|tags)(?:/.+)?|reftable")
_OBJECTS = re.compile(r"objects/(?:[0-9a-f]{2}/[0-9a-f]{38,62}|pack/[\w-]+\.(?:pack|idx))")
_OBJECT_FOLDERS = re.compile(r"objects(?:/[0-9a-f]{2}|/pack)?")


class Fate(Enum):
    UNTOUCHED = "untouched"
    WRITTEN = "written"
    REPLACED = "replaced"
    REMOVED = "removed"


class _File(NamedTuple):
    path: str
    """Relative to the repository."""
    folder: int | None
    """Its folder in the upper layer, or None if the run has left the source's file as it was."""


def fate_of(overlay: Overlay, path: str) -> Fate:
    """What the run has done to the folder at `path`."""
    fate, way = Fate.WRITTEN, ["upper"]
    for name in path.split("/"):
        with upper.folder_at(overlay.store, way) as above:
            status = folders.look(above, name)
        if status is None and fate is Fate.WRITTEN:
            return Fate.UNTOUCHED
        if status is None or not stat.S_ISDIR(status.st_mode):
            return Fate.REMOVED
        way.append(name)
        with upper.folder_at(overlay.store, way) as folder:
            fate = Fate.REPLACED if upper.is_opaque(folder) else fate
    return fate


def copy_repository(overlay: Overlay, source: Source, path: str, target: int) -> None:
    """`path` is that of a .git that the run has written to or replaced."""
    for name in ("refs", "objects"):
        os.mkdir(name, 0o700, dir_fd=target)
    with upper.folder_at(overlay.store, ["upper", *path.split("/")]) as folder:
        _Copy(overlay, source, path, target).run(folder, hides=fate_of(overlay, path) is Fate.REPLACED)


class _Copy:
    def __init__(self, overlay: Overlay, source: Source, path: str, target: int) -> None:
        self._overlay, self._source, self._path, self._target = overlay, source, path, target

    def run(self, folder: int, hides: bool) -> None:
        # Git writes objects before the ref that leads to them, so this order suits a workload that still runs.
        for file in self._files(folder, "", hides, _REFS, _REF_FOLDERS):
            self._copy(file)
        for file in self._files(folder, "", True, _OBJECTS, _OBJECT_FOLDERS):
            # Git touches an object that it finds there already, which copies it, or its whole pack, to the upper layer.
            if not self._source.look(f"{self._path}/{file.path}"):
                self._copy(file)

    def _files(
        self, folder: int | None, inner: str, hides: bool, wanted: re.Pattern[str], leading: re.Pattern[str]
    ) -> Iterator[_File]:
        """The wanted files as the workload sees them. `hides` says that the source's do not show through."""
        if inner.count("/") >= folders.MAX_DEPTH:
            raise LiteShieldError(f"its refs nest over {folders.MAX_DEPTH} deep")
        own = set() if folder is None else set(os.listdir(folder))
        for name in sorted(own.union([] if hides else self._sources_names(inner))):
            path, layer = os.path.join(inner, name), folder if name in own else None
            status = self._source.look(f"{self._path}/{path}") if layer is None else folders.look(layer, name)
            mode = status.st_mode if status else 0
            if stat.S_ISREG(mode) and wanted.fullmatch(path):
                yield _File(path, layer)
            elif stat.S_ISDIR(mode) and leading.fullmatch(path) and layer is None:
                yield from self._files(None, path, False, wanted, leading)
            elif stat.S_ISDIR(mode) and leading.fullmatch(path) and layer is not None:
                with passing_over_moves(self._overlay), upper.folder_at(layer, [name]) as below:
                    yield from self._files(below, path, hides or upper.is_opaque(below), wanted, leading)
            elif stat.S_ISLNK(mode) and layer is not None and (wanted.fullmatch(path) or leading.fullmatch(path)):
                raise LiteShieldError(f"the run has made {path} a link, which is not followed")

    def _sources_names(self, inner: str) -> list[str]:
        """As the run began, or a ref that the host has made since could shadow the workload's packed one.

        Tables of refs name each other, so those are taken as they are now.
        """
        path = f"{self._path}/{inner}".removesuffix("/")
        names = self._overlay.baseline.names_in(path)
        return self._source.names_in(path) if names and inner == "reftable" else names

    def _copy(self, file: _File) -> None:
        if file.folder is None:
            # The host may have packed its refs since.
            with suppress(FileNotFoundError), self._source.open(f"{self._path}/{file.path}") as content:
                self._write(file.path, content)
        else:
            with passing_over_moves(self._overlay), upper.file_in(file.folder, os.path.basename(file.path)) as content:
                self._write(file.path, content)

    def _write(self, path: str, content: BinaryIO) -> None:
        *way, name = path.split("/")
        with (
            folders.closing(folders.open_folder(self._target, way, _make_folder)) as folder,
            folders.closing(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)) as copy,
        ):
            folders.copy_content(content.fileno(), copy)


def _make_folder(parent: int, name: str) -> None:
    os.mkdir(name, 0o700, dir_fd=parent)
