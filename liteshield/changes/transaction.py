"""Carries out the steps of a journal in one source, or takes them back.

A step is one rename within a folder, and what it displaces keeps the spare name until the end. Whether a step has been
taken is read from the source, so each method can be cut short anywhere and called again. The user may have worked on
in between, so nothing is deleted that is not known to be the old file or the staged one.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import groupby

from liteshield.changes import attributes
from liteshield.changes.baseline import Stamp
from liteshield.changes.journal import Setting, Step, Work
from liteshield.changes.omissions import Omitted, omit
from liteshield.changes.source import Source, naming, parent_of
from liteshield.changes.survey import kind_of
from liteshield.system import folders
from liteshield.system.folders import RENAME_EXCHANGE, RENAME_NOREPLACE


class Transaction:
    def __init__(self, source: Source, work: Work) -> None:
        self._source, self._work = source, work
        self._spares = {step.spare for step in work.steps}

    def open_folders(self) -> None:
        """A folder that is read-only, as in Go's module cache, was no obstacle to the workload's chmod either."""
        for path, pinned, status, setting in self._in_place(self._work.settings):
            if not stat.S_ISDIR(status.st_mode) or status.st_mode not in (setting.old_mode, setting.mode):
                continue
            is_closed = status.st_mode & stat.S_IRWXU != stat.S_IRWXU
            # Where the mode has to change, this shows in time whether it can.
            if (is_closed and status.st_uid == os.geteuid()) or setting.mode != setting.old_mode:
                with naming(path):
                    os.chmod(pinned, stat.S_IMODE(setting.working_mode))

    def swap(self) -> None:
        for folder, name, step in self._located(self._work.steps):
            with naming(step.path):
                if folder is not None:
                    self._take(folder, name, step)
                elif step.puts:
                    raise _changed()

    def finish(self) -> None:
        self.discard_spares()
        for path, pinned, status, setting in self._in_place(reversed(self._work.settings)):
            values = {name: None if text is None else bytes.fromhex(text) for name, text in setting.attributes.items()}
            if not attributes.write(pinned, values):
                omit(self._work.omissions, Omitted.ATTRIBUTES, path)
            if not _settle(pinned, status, setting, setting.mode, setting.time):
                omit(self._work.omissions, Omitted.TIMES, path)

    def undo(self) -> list[str]:
        """Returns the spare names that have to stay, since their paths have been changed again."""
        kept = []
        for folder, name, step in self._located(reversed(self._work.steps)):
            with naming(step.path):
                if folder is not None and not self._take_back(folder, name, step):
                    kept.append(os.path.join(parent_of(step.path), step.spare))
        return kept

    def discard_spares(self) -> None:
        for folder, _, step in self._located(self._work.steps):
            if folder is not None:
                with naming(step.path):
                    folders.remove(folder, step.spare)

    def restore_folders(self) -> None:
        for _, pinned, status, setting in self._in_place(reversed(self._work.settings)):
            _settle(pinned, status, setting, setting.old_mode, setting.old_time)

    def _take(self, folder: int, name: str, step: Step) -> None:
        spare, now = folders.look(folder, step.spare), folders.look(folder, name)
        is_due = self._is_staged(spare, step.path) if step.puts else now and not spare
        if is_due:
            if not _is_unchanged(now, step.before):
                raise _changed()
            if not step.puts:
                _rename(folder, name, step.spare, RENAME_NOREPLACE)
            else:
                _rename(folder, step.spare, name, RENAME_EXCHANGE if step.before else RENAME_NOREPLACE)
            spare = folders.look(folder, step.spare)
        elif step.puts and not spare and (not now or _is_same(now, step.before)):
            raise OSError(errno.ESTALE, "its staged copy is gone")
        # Somebody may have saved it just before the rename.
        if spare and not (_is_same(spare, step.before) and self._is_emptied(folder, step.spare, spare)):
            raise _changed()

    def _take_back(self, folder: int, name: str, step: Step) -> bool:
        spare, now = folders.look(folder, step.spare), folders.look(folder, name)
        if spare and not now and not self._is_staged(spare, step.path):
            _rename(folder, step.spare, name, RENAME_NOREPLACE)
        elif step.puts and bool(spare) == bool(step.before) and self._is_staged_whole(folder, name, step.path):
            _rename(folder, name, step.spare, RENAME_EXCHANGE if step.before else RENAME_NOREPLACE)
        spare = folders.look(folder, step.spare)
        if spare and self._is_staged(spare, step.path):
            folders.remove(folder, step.spare)
            return True
        return not spare

    def _is_staged(self, status: os.stat_result | None, path: str) -> bool:
        staged = self._work.staged.get(path)
        return bool(status and staged and status.st_ino == staged.inode and _is_same(status, staged))

    def _is_staged_whole(self, folder: int, name: str, path: str) -> bool:
        status = folders.look(folder, name)
        if not status or not self._is_staged(status, path):
            return False
        if not stat.S_ISDIR(status.st_mode):
            return True
        # A folder that its owner cannot read has not been worked in.
        with suppress(PermissionError), folders.closing(folders.open_folder(folder, [name])) as inner:
            return all(self._is_staged(found, below) for below, found in folders.walk(inner, f"{path}/"))
        return True

    def _is_emptied(self, folder: int, name: str, status: os.stat_result) -> bool:
        if not stat.S_ISDIR(status.st_mode):
            return True
        with folders.closing(folders.open_folder(folder, [name])) as inner:
            return self._spares.issuperset(os.listdir(inner))

    def _located(self, steps: Iterable[Step]) -> Iterator[tuple[int | None, str, Step]]:
        """Each step with its folder and its name there. The folder is None if it is no longer at its path."""
        for path, together in groupby(steps, lambda step: parent_of(step.path)):
            with ExitStack() as held:
                folder = None
                with naming(path), suppress(FileNotFoundError, NotADirectoryError):
                    opened = held.enter_context(self._source.folder(path))
                    folder = opened if os.fstat(opened).st_ino == self._work.settings[path].inode else None
                for step in together:
                    yield folder, os.path.basename(step.path), step

    def _in_place(self, paths: Iterable[str]) -> Iterator[tuple[str, str, os.stat_result, Setting]]:
        """Leaves out what is gone or has been replaced, and a file that has been written since."""
        for path in paths:
            setting = self._work.settings[path]
            with ExitStack() as held:
                try:
                    pinned = held.enter_context(self._source.pinned(path))
                except (FileNotFoundError, NotADirectoryError):
                    continue
                status = os.stat(pinned)
                is_as_found = stat.S_ISDIR(status.st_mode) or status.st_mtime_ns == setting.old_time
                if status.st_ino == setting.inode and is_as_found:
                    yield path, pinned, status, setting


def _settle(pinned: str, status: os.stat_result, setting: Setting, mode: int, modified: int | None) -> bool:
    """Returns whether the time could be set. A mode that the user has chosen in the meantime stays."""
    if status.st_mode == setting.working_mode and status.st_mode != mode:
        os.chmod(pinned, stat.S_IMODE(mode))
    try:
        if modified is not None and modified != status.st_mtime_ns:
            os.utime(pinned, ns=(status.st_atime_ns, modified))
    except OSError:
        return False
    return True


def _is_same(status: os.stat_result, stamp: Stamp | None) -> bool:
    """Whether at most a rename lies between the two. A folder may also have been opened up."""
    if stat.S_ISDIR(status.st_mode):
        return kind_of(stamp) == "directory"
    return stamp is not None and Stamp.of(status).is_moved(stamp)


def _is_unchanged(status: os.stat_result | None, before: Stamp | None) -> bool:
    """A step for another of its names may have changed a file's ctime."""
    if not status:
        return not before
    if stat.S_ISDIR(status.st_mode) or status.st_nlink > 1:
        return _is_same(status, before)
    return Stamp.of(status) == before


def _changed() -> OSError:
    return OSError(errno.ESTALE, "it has just been changed")


def _rename(folder: int, old: str, new: str, flags: int) -> None:
    try:
        folders.rename(old, new, flags, folder)
    except OSError as error:
        if error.errno == errno.EINVAL:
            error.strerror = "its file system cannot swap files"
        raise
