"""Unpacks an image's layers into one tree. A layer is hostile, so each name is used only within an open folder."""

import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, NamedTuple, cast

from liteshield.errors import quoted
from liteshield.images.compression import DECODING_ERRORS, decompressed
from liteshield.images.errors import ImageError
from liteshield.images.files import BoundedEntry, ImageFiles
from liteshield.images.manifest import Layer, Manifest, hasher_for, open_blob, require_digest, verify
from liteshield.system import folders
from liteshield.system.links import enter

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"
_CHUNK = 1 << 16
_LATEST_TIME = 1 << 33
_TAR_ERRORS = (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError, *DECODING_ERRORS)

_Path = tuple[str, ...]


class Step(NamedTuple):
    """How far the unpacking is. The bytes are those of the layers as they are stored."""

    layer: int
    layers: int
    done: int
    total: int


def unpack(files: ImageFiles, manifest: Manifest, root: int, is_private: bool, report: Callable[[Step], None]) -> None:
    """Leaves out set-ID bits, owners, extended attributes and devices.

    Unless the tree is closed to other users, which `is_private` says, they must not be able to write to it.
    """
    sizes = []
    for layer in manifest.layers:
        file, size = open_blob(files, layer.blob)
        file.close()
        sizes.append(size)
    tree = _Tree(root, is_private)
    for index, layer in enumerate(manifest.layers):
        step = Step(index + 1, len(sizes), sum(sizes[:index]), sum(sizes))
        report(step)
        with open_blob(files, layer.blob)[0] as file:
            verify(file, layer.blob)
            _apply(tree, layer, _Content(file, layer, step, report))
    tree.finish()
    report(Step(len(sizes), len(sizes), sum(sizes), sum(sizes)))


class _Content:
    """A layer's tar stream, which is hashed as it is read."""

    def __init__(self, file: IO[bytes], layer: Layer, step: Step, report: Callable[[Step], None]) -> None:
        self.hasher = hasher_for(layer.content_digest)
        self._file, self._stream = file, decompressed(file)
        self._step, self._report = step, report
        self.size = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self.hasher.update(data)
        self.size += len(data)
        if (done := self._step.done + self._file.tell()) < self._step.total:
            self._report(self._step._replace(done=done))
        return data


def _apply(tree: "_Tree", layer: Layer, content: _Content) -> None:
    failure: Exception | None = None
    try:
        try:
            tree.add_layer(content)
        except tarfile.TarError as error:
            # A wrong digest explains it better, and an empty stream is an empty layer.
            failure = error if content.size else None
        while content.read(_CHUNK):
            pass
    except _TAR_ERRORS as error:
        raise ImageError(f"the layer {layer.blob.name} cannot be unpacked, or checked by digest: {error}") from error
    require_digest(f"the content of {layer.blob.name}", content.hasher, layer.content_digest)
    if failure:
        raise ImageError(f"the layer {layer.blob.name} is not a whole tar archive: {failure}")


def _entries(archive: tarfile.TarFile, content: _Content) -> Iterator[tarfile.TarInfo]:
    """`umoci insert` ends a layer with its last file's last byte, and no padding."""
    entries = iter(archive)
    while True:
        expected = archive.offset
        try:
            yield next(entries)
        except StopIteration:
            return
        except tarfile.ReadError:
            if expected - tarfile.BLOCKSIZE < content.size < expected:
                return
            raise


def _names(text: str) -> list[str]:
    """The names of a path that starts at the image's root."""
    names: list[str] = []
    for name in text.split("/"):
        if name == ".." and not names:
            raise ImageError(f"a layer has the path {quoted(text)}, which leads out of the image", "do not trust it")
        if name == "..":
            names.pop()
        elif name not in ("", "."):
            names.append(name)
    return names


class _Tree:
    def __init__(self, root: int, is_private: bool) -> None:
        self._root, self._is_private = root, is_private
        self._folder_times: dict[_Path, float] = {}
        self._devices: set[_Path] = set()
        """They are left out, and so are hard links to them."""
        self._own: set[_Path] = set()
        """What the current layer has made, and the folders above that. Its whiteouts are for earlier layers only."""

    def add_layer(self, content: _Content) -> None:
        self._own.clear()
        stream = cast(IO[bytes], content)
        with tarfile.open(fileobj=stream, mode="r|", tarinfo=BoundedEntry, bufsize=_CHUNK, encoding="utf-8") as archive:
            for entry in _entries(archive, content):
                try:
                    self._add(archive, entry)
                except OSError as error:
                    if isinstance(error, DECODING_ERRORS):
                        raise
                    hint = "check the image, and that the disk has room"
                    raise ImageError(f"cannot unpack {quoted(entry.name)}: {error.strerror or error}", hint) from error

    def finish(self) -> None:
        for path, time in self._folder_times.items():
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                folders.closing(folders.open_folder(self._root, path)) as folder,
            ):
                os.utime(folder, (time, time))

    def _add(self, archive: tarfile.TarFile, entry: tarfile.TarInfo) -> None:
        names = _names(entry.name)
        if not names:
            return
        *way, name = names
        if any(each.startswith(_WHITEOUT) for each in way):
            return  # AUFS kept its own records in such folders.
        if name.startswith(_WHITEOUT) and name != _OPAQUE:
            self._white_out(way, name.removeprefix(_WHITEOUT))
            return
        folder, real = enter(self._root, "/".join(way), self._make_folder)
        with folders.closing(folder):
            self._own.update(tuple(real[: length + 1]) for length in range(len(real)))
            if name == _OPAQUE:
                for child in os.listdir(folder):
                    self._remove_earlier(folder, (*real, child))
            else:
                self._create(archive, entry, folder, (*real, name))
                self._own.add((*real, name))

    def _white_out(self, way: list[str], name: str) -> None:
        if name in ("", ".", ".."):
            raise ImageError(f"a layer has a whiteout for {quoted(name)}, which is no file's name", "do not trust it")
        try:
            folder, real = enter(self._root, "/".join(way))
        except (FileNotFoundError, NotADirectoryError):
            return
        with folders.closing(folder):
            self._remove_earlier(folder, (*real, name))

    def _remove_earlier(self, folder: int, path: _Path) -> None:
        if path not in self._own:
            folders.remove(folder, path[-1])
        elif (status := folders.look(folder, path[-1])) and stat.S_ISDIR(status.st_mode):
            with folders.closing(folders.open_folder(folder, path[-1:])) as inner:
                for child in os.listdir(inner):
                    self._remove_earlier(inner, (*path, child))

    def _create(self, archive: tarfile.TarFile, entry: tarfile.TarInfo, folder: int, path: _Path) -> None:
        name, existing = path[-1], folders.look(folder, path[-1])
        time = entry.mtime if 0 <= entry.mtime < _LATEST_TIME else 0
        if entry.islnk():
            self._link(entry, folder, path)
            return
        if existing and not (entry.isdir() and stat.S_ISDIR(existing.st_mode)):
            folders.remove(folder, name)
            existing = None
        if entry.isdir():
            if not existing:
                self._make_folder(folder, name)
            with folders.closing(folders.open_folder(folder, [name])) as inner:
                os.fchmod(inner, self._mode(entry, stat.S_IRWXU, 0o1777))
            self._folder_times[path] = time
        elif entry.issym():
            os.symlink(entry.linkname, name, dir_fd=folder)
            os.utime(name, (time, time), dir_fd=folder, follow_symlinks=False)
        elif entry.isfifo():
            # Only a descriptor's mode can be changed here, and nobody else has the FIFO yet.
            os.mkfifo(name, 0o600, dir_fd=folder)
            with folders.closing(os.open(name, os.O_RDWR | os.O_NOFOLLOW, dir_fd=folder)) as fifo:
                os.fchmod(fifo, self._mode(entry, stat.S_IRUSR, 0o777))
                os.utime(fifo, (time, time))
        elif entry.ischr() or entry.isblk():
            self._devices.add(path)
        elif entry.isreg():
            with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                shutil.copyfileobj(cast(IO[bytes], archive.extractfile(entry)), file)
                file.flush()
                os.fchmod(file.fileno(), self._mode(entry, stat.S_IRUSR, 0o777))
                os.utime(file.fileno(), (time, time))

    def _link(self, entry: tarfile.TarInfo, folder: int, path: _Path) -> None:
        *way, name = _names(entry.linkname) or ["."]
        origin, real = enter(self._root, "/".join(way))
        with folders.closing(origin):
            if (*real, name) != path:
                folders.remove(folder, path[-1])
                if (*real, name) in self._devices and not folders.look(origin, name):
                    self._devices.add(path)
                else:
                    os.link(name, path[-1], src_dir_fd=origin, dst_dir_fd=folder, follow_symlinks=False)

    def _make_folder(self, folder: int, name: str) -> None:
        os.mkdir(name, 0o700, dir_fd=folder)
        with folders.closing(folders.open_folder(folder, [name])) as inner:
            os.fchmod(inner, 0o755)

    def _mode(self, entry: tarfile.TarInfo, needed: int, kept: int) -> int:
        return entry.mode & kept & (~0 if self._is_private else ~0o022) | needed
