"""Changes a source in steps that can all be taken back.

New files are first written to a scratch folder in the source. Each step is then one rename, and what it displaces is
kept in that folder until the end.
"""

import ctypes
import errno
import os
import secrets
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from liteshield import folders
from liteshield.changes import upper
from liteshield.changes.baseline import Stamp
from liteshield.changes.conflicts import applied_mode
from liteshield.changes.source import Source
from liteshield.changes.survey import Change, kind_of

_RENAME_NOREPLACE = 1
_RENAME_EXCHANGE = 2
_libc = ctypes.CDLL(None, use_errno=True)


class Transaction:
    def __init__(self, source: Source, store: int, changes: Sequence[Change]) -> None:
        self.current = ""
        """The path that is being worked on."""
        self._source, self._store = source, store
        self._changes = list(enumerate(changes))
        self._undo: list[Callable[[], None]] = []
        self.scratch_name = f".liteshield-apply-{secrets.token_hex(8)}"
        os.mkdir(self.scratch_name, 0o700, dir_fd=source.root)
        self._scratch = folders.open_folder(source.root, [self.scratch_name])

    def prepare(self) -> None:
        for index, change in self._changes:
            self.current = change.path
            if kind_of(change.after) == "file":
                self._write_file(str(index), change)
            elif change.link:
                os.symlink(change.link, str(index), dir_fd=self._scratch)
            elif _makes_folder(change):
                os.mkdir(str(index), 0o700, dir_fd=self._scratch)

    def commit(self) -> None:
        for index, change in reversed(self._changes):
            if change.before and (not change.after or kind_of(change.before) == "directory" != change.kind):
                self._take_out(f"{index}.old", change)
        for index, change in self._changes:
            if change.after and (change.kind != "directory" or _makes_folder(change)):
                self._put_in(str(index), change)
        for _, change in reversed(self._changes):
            if kind_of(change.after) == "directory":
                self.current = change.path
                self._set_mode(change)

    def roll_back(self) -> None:
        while self._undo:
            self._undo.pop()()

    def close(self) -> None:
        os.close(self._scratch)
        folders.remove(self._source.root, self.scratch_name)

    def _write_file(self, name: str, change: Change) -> None:
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._scratch)
        with folders.closing(descriptor), upper.file_at(self._store, change.path) as content:
            folders.copy_content(content.fileno(), descriptor)
            os.fchmod(descriptor, applied_mode(change))
            os.fsync(descriptor)

    def _take_out(self, held: str, change: Change) -> None:
        self.current = change.path
        self._move(change.path, held, _RENAME_NOREPLACE, inward=False)
        self._undo.append(partial(self._move, change.path, held, _RENAME_NOREPLACE, inward=True))
        self._check_displaced(held, change)

    def _put_in(self, staged: str, change: Change) -> None:
        self.current = change.path
        replaces = kind_of(change.before) not in ("nothing", "directory")
        flags = _RENAME_EXCHANGE if replaces else _RENAME_NOREPLACE
        with self._source.parent(change.path) as (folder, name):
            self._adopt(staged, folders.look(folder, name) or os.fstat(folder))
        self._move(change.path, staged, flags, inward=True)
        self._undo.append(partial(self._move, change.path, staged, flags, inward=False))
        if replaces:
            self._check_displaced(staged, change)

    def _adopt(self, staged: str, model: os.stat_result) -> None:
        """Gives it the owner of what it replaces, or of its folder, as far as the caller may."""
        with suppress(PermissionError):
            user = model.st_uid if os.geteuid() == 0 else -1
            os.chown(staged, user, model.st_gid, dir_fd=self._scratch, follow_symlinks=False)

    def _check_displaced(self, held: str, change: Change) -> None:
        """Somebody may have saved it since the check for conflicts."""
        assert change.before
        found = Stamp.of(os.lstat(held, dir_fd=self._scratch))
        is_same = found.is_moved(change.before)
        if is_same and kind_of(found) == "directory":
            with folders.closing(folders.open_folder(self._scratch, [held])) as folder:
                is_same = not os.listdir(folder)
        if not is_same:
            raise OSError(errno.ESTALE, "it has just been changed")

    def _set_mode(self, change: Change) -> None:
        with folders.closing(folders.open_folder(self._source.root, change.path.split("/"))) as folder:
            earlier = stat.S_IMODE(os.fstat(folder).st_mode)
            os.fchmod(folder, applied_mode(change))
        self._undo.append(partial(self._restore_mode, change.path, earlier))

    def _restore_mode(self, path: str, mode: int) -> None:
        with self._source.parent(path) as (folder, name), _pinned(folder, name) as spelling:
            os.chmod(spelling, mode)

    def _move(self, path: str, held: str, flags: int, inward: bool) -> None:
        with self._source.parent(path) as (folder, name), ExitStack() as lent:
            # A folder that is read-only, as in Go's module cache, was no obstacle to the workload's chmod either.
            status = os.fstat(folder)
            if not status.st_mode & stat.S_IWUSR and status.st_uid == os.geteuid():
                os.fchmod(folder, stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
                lent.callback(os.fchmod, folder, stat.S_IMODE(status.st_mode))
            ends = (self._scratch, held), (folder, name)
            start, end = ends if inward else ends[::-1]
            with folders.closing(os.open(start[1], os.O_PATH | os.O_NOFOLLOW, dir_fd=start[0])) as moved:
                # Nor can it move to another parent, since its ".." changes.
                mode, spelling = os.fstat(moved).st_mode, f"/proc/self/fd/{moved}"
                is_locked = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR
                if is_locked:
                    os.chmod(spelling, stat.S_IMODE(mode) | stat.S_IWUSR)
                try:
                    _rename(*start, *end, flags)
                finally:
                    if is_locked:
                        os.chmod(spelling, stat.S_IMODE(mode))


def _makes_folder(change: Change) -> bool:
    return kind_of(change.after) == "directory" != kind_of(change.before)


@contextmanager
def _pinned(folder: int, name: str) -> Iterator[str]:
    with folders.closing(os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)) as pinned:
        yield f"/proc/self/fd/{pinned}"


def _rename(old_folder: int, old: str, new_folder: int, new: str, flags: int) -> None:
    if _libc.renameat2(old_folder, os.fsencode(old), new_folder, os.fsencode(new), flags) != 0:
        code = ctypes.get_errno()
        raise OSError(code, "its file system cannot swap files" if code == errno.EINVAL else os.strerror(code))
