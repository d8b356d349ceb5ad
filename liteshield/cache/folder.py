"""Writes the cache's files. A guest may have put anything in their place, so no link is followed.

Failures are `OSError`.
"""

import errno
import os
import stat

MAX_ENTRIES = 128
_SUFFIX = ".lsplan"


def write_entry(path: str, name: str, content: bytes) -> None:
    _make_folders(path)
    folder = _open_private(path)
    # Named as an entry is, so that one left by a crash is evicted in its turn.
    staged = f"new-{os.urandom(8).hex()}{_SUFFIX}"
    try:
        _evict(folder)
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
            file.write(content)
        os.rename(staged, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.unlink(staged, dir_fd=folder)
        raise
    finally:
        os.close(folder)


def _open_private(path: str) -> int:
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    status = os.fstat(folder)
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        os.close(folder)
        raise OSError(errno.EPERM, "the cache's folder is not private")
    return folder


def _make_folders(path: str) -> None:
    if os.path.lexists(path):
        return
    parent = os.path.dirname(path)
    _make_folders(parent)
    status = os.stat(parent)
    # Under sudo, HOME may be another user's, who could not remove what root left there.
    if status.st_uid != os.geteuid() and not status.st_mode & stat.S_IWOTH:
        raise OSError(errno.EPERM, "the cache would be in another user's folder")
    os.mkdir(path, 0o700)


def _evict(folder: int) -> None:
    """Makes room for one entry by removing those that were written first."""
    with os.scandir(folder) as listing:
        entries = [each for each in listing if each.name.endswith(_SUFFIX) and not each.is_dir(follow_symlinks=False)]
    if len(entries) >= MAX_ENTRIES:
        entries.sort(key=lambda entry: entry.stat(follow_symlinks=False).st_mtime_ns, reverse=True)
        for entry in entries[MAX_ENTRIES - 1 :]:
            os.unlink(entry.name, dir_fd=folder)
