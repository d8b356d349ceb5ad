"""The stream of files of runtime/commands/archive.c. A guest writes what is read here, so no name in it is trusted."""

import contextlib
import errno
import os
import stat
import struct
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from liteshield.errors import LiteShieldError, quoted
from liteshield.system import folders

_HEADER = struct.Struct("<IIq")
_SIZE = struct.Struct("<I")
_LARGEST_PIECE = 64 << 10
_PIECE = 60 << 10
_LONGEST_NAME = 255
_MAX_DEPTH = 128
_PERMISSIONS = 0o777
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Header(NamedTuple):
    mode: int
    name: bytes
    modified: int


class CutShortError(Exception):
    """The guest has stopped, and its exit code says why."""


def failure(code: int, names: bytes, path: str) -> OSError:
    """From the exit code and standard error of the guest's side."""
    inner = [os.fsdecode(name) for name in reversed(names.split(b"\0")[:-1])]
    number = code if code in errno.errorcode else errno.EIO
    return OSError(number, os.strerror(number), "/".join([path.rstrip("/"), *inner]) if inner else path)


def of_bytes(data: bytes, mode: int) -> bytes:
    pieces = (_piece(data[start : start + _PIECE]) for start in range(0, len(data), _PIECE))
    return b"".join([_HEADER.pack(stat.S_IFREG | mode, 0, 0), *pieces, _piece(b"")])


def read_header(stream: IO[bytes]) -> Header:
    mode, size, modified = _HEADER.unpack(_read(stream, _HEADER.size))
    if size > _LONGEST_NAME:
        raise _malformed()
    return Header(mode, _read(stream, size), modified)


def read_pieces(stream: IO[bytes]) -> Iterator[bytes]:
    while size := _SIZE.unpack(_read(stream, _SIZE.size))[0]:
        if size > _LARGEST_PIECE:
            raise _malformed()
        yield _read(stream, size)


def pack(
    stream: IO[bytes], folder: int, name: str, shown: str, skip: Callable[[str], None], sent_as: str, depth: int = 0
) -> None:
    """Writes the entry `name` of `folder`. `shown` is its path, for errors. `skip` is told of special files."""
    with _naming(shown):
        status = os.lstat(name, dir_fd=folder)
        if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            return skip(shown)
        if depth == _MAX_DEPTH:
            raise OSError(errno.ELOOP, f"it is over {_MAX_DEPTH} folders deep")
        encoded = b"" if sent_as == "." else os.fsencode(sent_as)
        header = _HEADER.pack(status.st_mode, len(encoded), status.st_mtime_ns) + encoded
        if stat.S_ISLNK(status.st_mode):
            stream.write(header + _piece(os.fsencode(os.readlink(name, dir_fd=folder))) + _piece(b""))
            return None
        opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    with folders.closing(opened):
        stream.write(header)
        if stat.S_ISDIR(status.st_mode):
            for child in os.listdir(opened):
                pack(stream, opened, child, f"{shown}/{child}", skip, child, depth + 1)
            stream.write(_HEADER.pack(0, 0, 0))
            return None
        while data := os.read(opened, _PIECE):
            stream.write(_piece(data))
        stream.write(_piece(b""))
    return None


def unpack(
    stream: IO[bytes], header: Header, folder: int, name: str, shown: str, skip: Callable[[str], None], depth: int = 0
) -> None:
    """Makes the entry whose header has been read. It follows no link, and replaces a file only once it is whole."""
    if stat.S_ISDIR(header.mode):
        _unpack_folder(stream, header, folder, name, shown, skip, depth)
    elif stat.S_ISREG(header.mode) or stat.S_ISLNK(header.mode):
        draft = f".liteshield-{os.urandom(8).hex()}"
        try:
            with _naming(shown):
                (_write_link if stat.S_ISLNK(header.mode) else _write_file)(stream, header, folder, draft)
                os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
            raise
    else:
        skip(shown)


def _unpack_folder(
    stream: IO[bytes], header: Header, folder: int, name: str, shown: str, skip: Callable[[str], None], depth: int
) -> None:
    if depth == _MAX_DEPTH:
        raise _malformed()
    with _naming(shown):
        if is_new := folders.look(folder, name) is None:
            os.mkdir(name, 0o700, dir_fd=folder)
        opened = os.open(name, _FOLDER, dir_fd=folder)
    with folders.closing(opened):
        while (child := read_header(stream)).mode:
            if child.name in (b"", b".", b"..") or b"/" in child.name or b"\0" in child.name:
                raise LiteShieldError(f"the sandbox sent the name {quoted(os.fsdecode(child.name))} for a file")
            inner = os.fsdecode(child.name)
            unpack(stream, child, opened, inner, f"{shown}/{inner}", skip, depth + 1)
        if is_new:
            _finish(opened, header)


def _write_file(stream: IO[bytes], header: Header, folder: int, name: str) -> None:
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
        file.writelines(read_pieces(stream))
        file.flush()
        _finish(file.fileno(), header)


def _write_link(stream: IO[bytes], _header: Header, folder: int, name: str) -> None:
    pieces = read_pieces(stream)
    target = next(pieces, b"")
    if next(pieces, None) is not None or b"\0" in target:
        raise _malformed()
    os.symlink(target, name, dir_fd=folder)


def _finish(descriptor: int, header: Header) -> None:
    """Nothing from a sandbox is set-ID, or open to all writers."""
    os.fchmod(descriptor, header.mode & _PERMISSIONS & ~stat.S_IWOTH)
    os.utime(descriptor, ns=(header.modified, header.modified))


@contextlib.contextmanager
def _naming(shown: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, shown) from None


def _piece(data: bytes) -> bytes:
    return _SIZE.pack(len(data)) + data


def _read(stream: IO[bytes], size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise CutShortError
    return data


def _malformed() -> LiteShieldError:
    return LiteShieldError("the sandbox sent something that is no file")
