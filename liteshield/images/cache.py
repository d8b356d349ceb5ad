"""Unpacked images, by the digests of their layers, and fetched ones, by those of their names.

A sandbox may have been given this folder to write to, so an entry counts only with its checksum: a list of what each
file's inode and ctime were, hashed, in a file with the set-user-ID bit. No workload can choose a ctime, and none can
set that bit on a file of the host or write to one without clearing it, except in the host engine: see hiding.py.
"""

import fcntl
import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from liteshield.images.errors import ImageError
from liteshield.system import folders, host_facts

DRAFT = ".new"
"""Ends the name of an entry that is being made or removed."""
DESCRIPTION = "about.json"

_FORMAT = "liteshield-image 1"
_CHECKSUM = "seal"
_CHECKSUM_MODE = stat.S_IFREG | stat.S_ISUID | stat.S_IRUSR
_TREE = "root"
_HINT = "set LITESHIELD_IMAGE_CACHE to a folder of yours on a local file system"


def location() -> str:
    """The name of a cached plan depends on the variables that are read here."""
    if chosen := os.environ.get("LITESHIELD_IMAGE_CACHE"):
        return host_facts.real_path(chosen)
    for home in (os.environ.get("CACHE_DIRECTORY", "").partition(":")[0], os.environ.get("XDG_CACHE_HOME", "")):
        if os.path.isabs(home):
            return host_facts.real_path(f"{home}/liteshield-images")
    # Root's home is closed to the user of --host-user.
    home = "/var/cache" if os.geteuid() == 0 else os.path.expanduser("~/.cache")
    return host_facts.real_path(f"{home}/liteshield-images")


def tree_path(name: str) -> str:
    return f"{location()}/{name}/{_TREE}"


def fetch(
    digest: str, owner: tuple[int, int] | None, fill: Callable[[int], None], image: str = "", again: bool = False
) -> str:
    """The path of the tree with that digest. If there is no sound one, `fill` first makes it in an empty folder.

    `image` is what a list of the cache calls it.
    """
    name = digest + (f"-{owner[0]}-{owner[1]}" if owner else "")
    with _opened(location()) as cache:
        if again or not _is_sound(cache, name):
            with folders.closing(open_lock(cache, name)) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if again or not _is_sound(cache, name):
                    _make(cache, name, owner, fill, image)
    return tree_path(name)


@contextmanager
def opened_if_present() -> Iterator[int | None]:
    with _opened(location()) if os.path.lexists(location()) else nullcontext() as cache:
        yield cache


def open_lock(cache: int, name: str) -> int:
    """Whoever makes or removes the entry, or its draft, holds this."""
    return os.open(f"{name}.lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=cache)


def size_of(entry: int) -> int:
    from liteshield.confinement import read_confined

    def measure() -> int:
        return 512 * sum({status.st_ino: status.st_blocks for _, status in folders.walk(entry)}.values())

    return int(read_confined("liteshield-img", "measuring an image", entry, measure))


@contextmanager
def _opened(path: str) -> Iterator[int]:
    try:
        with folders.closing(_open_cache(path)) as cache:
            yield cache
    except OSError as error:
        raise ImageError(f"cannot use the cache {path}: {error.strerror}", _HINT) from error
    except RecursionError as error:
        raise ImageError(f"the cache {path} has been tampered with", "delete it") from error


def _open_cache(path: str) -> int:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        os.mkdir(path, 0o700)
        os.chmod(path, 0o711 if os.geteuid() == 0 else 0o700)
    except FileExistsError:
        pass
    cache = os.open(path, folders.FOLDER_FLAGS)
    status = os.fstat(cache)
    if status.st_uid != os.geteuid() or status.st_mode & stat.S_IWOTH:
        os.close(cache)
        raise ImageError(f"other users can write to the cache {path}", _HINT)
    return cache


def _checksum_of(entry: int, name: str) -> bytes:
    # Here, because every launch imports this module for `location`.
    from liteshield.confinement import read_confined

    with folders.closing(folders.open_folder(entry, [_TREE])) as tree:
        digest = read_confined("liteshield-img", "checking an unpacked image", tree, lambda: _hash_tree(tree))
    return f"{_FORMAT}\n{name}\n{digest}\n".encode()


def _hash_tree(tree: int) -> str:
    hasher = hashlib.sha256()
    for path, status in (("", os.fstat(tree)), *folders.walk(tree)):
        hasher.update(f"{path!a} {status.st_ino} {status.st_ctime_ns} {status.st_size} {status.st_mode}\n".encode())
    return hasher.hexdigest()


def _is_sound(cache: int, name: str) -> bool:
    """It also notes the use, in the time of the entry's folder."""
    try:
        with folders.closing(folders.open_folder(cache, [name])) as entry:
            with suppress(OSError):  # The cache may be on a read-only mount.
                os.utime(entry)
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with folders.closing(os.open(_CHECKSUM, flags, dir_fd=entry)) as checksum:
                status = os.fstat(checksum)
                is_ours = (status.st_mode, status.st_uid) == (_CHECKSUM_MODE, os.geteuid())
                return is_ours and os.read(checksum, 4096) == _checksum_of(entry, name)
    except OSError:
        return False


def _make(cache: int, name: str, owner: tuple[int, int] | None, fill: Callable[[int], None], image: str) -> None:
    """Under the entry's lock. What an interrupted run has left is removed here."""
    draft = name + DRAFT
    folders.remove(cache, draft)
    os.mkdir(draft, 0o700, dir_fd=cache)
    try:
        with folders.closing(folders.open_folder(cache, [draft])) as entry:
            os.mkdir(_TREE, 0o700, dir_fd=entry)
            with folders.closing(folders.open_folder(entry, [_TREE])) as tree:
                fill(tree)
            _describe(entry, image)
            _write_checksum(entry, name)
            if owner:
                os.fchown(entry, *owner)
        folders.remove(cache, name)
        os.rename(draft, name, src_dir_fd=cache, dst_dir_fd=cache)
    finally:
        folders.remove(cache, draft)


def _describe(entry: int, image: str) -> None:
    description = json.dumps({"image": image, "size": size_of(entry)})
    with open(os.open(DESCRIPTION, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=entry), "w") as file:
        file.write(description)


def _write_checksum(entry: int, name: str) -> None:
    # After a power cut, a tree with a checksum must not have empty files.
    folders.sync(entry)
    with folders.closing(os.open(_CHECKSUM, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=entry)) as checksum:
        os.write(checksum, _checksum_of(entry, name))
        os.fchmod(checksum, stat.S_IMODE(_CHECKSUM_MODE))
        if os.fstat(checksum).st_mode != _CHECKSUM_MODE:
            raise ImageError(f"the file system of the cache {location()} does not keep modes", _HINT)
