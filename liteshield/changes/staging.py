"""Writes what is new under spare names, each in the folder where it belongs.

The kernel therefore gives it that folder's security label and default ACL, as if the workload had made it there. Each
file and folder is closed to everybody else until it has its own protection.
"""

import errno
import os
import stat
import time
from collections import defaultdict
from collections.abc import Sequence

from liteshield.changes import access, attributes, upper
from liteshield.changes.access import Protection
from liteshield.changes.acl import Acl
from liteshield.changes.baseline import Stamp
from liteshield.changes.journal import Work
from liteshield.changes.omissions import Omitted, omit
from liteshield.changes.originals import Originals
from liteshield.changes.source import Source, naming, parent_of
from liteshield.changes.store import Overlay
from liteshield.changes.survey import Change, kind_of
from liteshield.system import folders


def stage(pending: Sequence[Change], changes: Sequence[Change], work: Work, overlay: Overlay, source: Source) -> None:
    """Fills in `work.staged`, and adds to `work.omissions`. `changes` are all of the run's."""
    originals = Originals(changes, overlay.baseline, source)
    _Staging(work, overlay, source).run([originals.with_acl(change) for change in pending if change.after])


class _Staging:
    def __init__(self, work: Work, overlay: Overlay, source: Source) -> None:
        self._work, self._overlay, self._source = work, overlay, source
        self._runner = os.fstat(overlay.store)
        self._staged_paths = {step.path: os.path.join(parent_of(step.path), step.spare) for step in work.steps}
        self._staying = work.settings.keys() - self._staged_paths.keys()
        self._new_folders: list[tuple[Change, int, Acl]] = []
        # For each inode of the run's that has several names: what protects the first of them that the source has, and
        # where its copies are. Names that the source protects differently cannot share one.
        self._models: dict[int, Protection] = {}
        self._copies: defaultdict[int, dict[Protection | None, str]] = defaultdict(dict)

    def run(self, changes: Sequence[Change]) -> None:
        by_folder: defaultdict[str, list[Change]] = defaultdict(list)
        for change in changes:
            with naming(change.path):
                self._note_links(change)
            if change.path not in self._staying:
                by_folder[parent_of(change.path)].append(change)
        for path, held in by_folder.items():
            with naming(held[0].path):
                self._fill(path, held)
        for change, inode, granted in reversed(self._new_folders):
            with naming(change.path):
                self._close_folder(change, inode, granted)

    def _note_links(self, change: Change) -> None:
        assert change.status
        if change.status.st_nlink > 1 and kind_of(change.before) == change.kind == "file":
            with self._source.pinned(change.path) as pinned:
                old = Protection.of(pinned)
            self._models.setdefault(change.status.st_ino, old)
            if change.path in self._staying:
                # A further name for a privileged program would outlive its removal or its upgrade.
                self._copies[change.status.st_ino][None if old.is_privileged else old] = change.path

    def _fill(self, path: str, changes: Sequence[Change]) -> None:
        is_new = path not in self._staying
        staged_path = self._staged_paths[path] if is_new else path
        with (
            self._source.folder(staged_path) as folder,
            upper.folder_at(self._overlay.store, ["upper", *filter(None, path.split("/"))]) as run_folder,
        ):
            protection = Protection.of(folder)
            for change in changes:
                if is_new:
                    self._staged_paths[change.path] = os.path.join(staged_path, os.path.basename(change.path))
                name = os.path.basename(self._staged_paths[change.path])
                with naming(change.path):
                    if change.kind == "file":
                        self._make_file(change, folder, name, protection, run_folder)
                    elif change.kind == "link":
                        self._make_link(change, folder, name, protection)
                    else:
                        self._make_folder(change, folder, name, protection)

    def _make_file(self, change: Change, folder: int, name: str, parent: Protection, run_folder: int) -> None:
        assert change.status
        inode = change.status.st_ino
        old, kept = self._replaced(change, folder) if kind_of(change.before) == "file" else (None, {})
        old = old or self._models.get(inode)
        if change.status.st_nlink > 1 and self._link(change, folder, name, old):
            return
        created = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with folders.closing(created), upper.file_in(run_folder, os.path.basename(change.path)) as content:
            granted = access.protect_like(created, change, old) if old else access.protect_new(created, change, parent)
            folders.copy_content(content.fileno(), created)
            self._complete(created, change, granted, kept)
            if old and (old.user, old.group) != ((status := os.fstat(created)).st_uid, status.st_gid):
                omit(self._work.omissions, Omitted.OWNER, change.path)
        if old and old.is_privileged:
            omit(self._work.omissions, Omitted.PRIVILEGES, change.path)

    def _replaced(self, change: Change, folder: int) -> tuple[Protection, attributes.Attributes]:
        """What protects the file that `change` replaces, and the attributes that the run's copy cannot speak for."""
        with folders.pinned(folder, os.path.basename(change.path)) as pinned:
            if os.stat(pinned).st_nlink > 1:
                omit(self._work.omissions, Omitted.LINKS, change.path)
            kept = {} if self._overlay.baseline.has_attributes else attributes.data(attributes.read(pinned))
            return Protection.of(pinned), kept

    def _link(self, change: Change, folder: int, name: str, old: Protection | None) -> bool:
        """Returns False if the file has to be written, and takes it that the caller then does so."""
        assert change.status
        copies = self._copies[change.status.st_ino]
        if first := copies.get(old):
            try:
                with self._source.parent(first) as (first_folder, first_name):
                    os.link(first_name, name, src_dir_fd=first_folder, dst_dir_fd=folder, follow_symlinks=False)
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.EXDEV, errno.EMLINK):
                    raise
            else:
                self._work.staged[change.path] = Stamp.of(os.lstat(name, dir_fd=folder))
                return True
        if copies:
            omit(self._work.omissions, Omitted.LINKS, change.path)
        copies[old] = self._staged_paths[change.path]
        return False

    def _make_link(self, change: Change, folder: int, name: str, parent: Protection) -> None:
        assert change.status
        os.symlink(change.link, name, dir_fd=folder)
        with folders.pinned(folder, name) as pinned:
            _require(stat.S_ISLNK(os.stat(pinned).st_mode))
            old = folders.look(folder, os.path.basename(change.path)) if change.before else None
            access.adopt(pinned, parent._replace(user=old.st_uid, group=old.st_gid) if old else parent)
            os.utime(pinned, ns=(time.time_ns(), change.status.st_mtime_ns))
            self._work.staged[change.path] = Stamp.of(os.stat(pinned))
        if change.status.st_nlink > 1:
            omit(self._work.omissions, Omitted.LINKS, change.path)

    def _make_folder(self, change: Change, folder: int, name: str, parent: Protection) -> None:
        os.mkdir(name, 0o700, dir_fd=folder)
        with folders.closing(os.open(name, folders.FOLDER_FLAGS, dir_fd=folder)) as made:
            _require(not os.listdir(made))
            self._new_folders.append((change, os.fstat(made).st_ino, access.protect_new(made, change, parent)))

    def _close_folder(self, change: Change, inode: int, granted: Acl) -> None:
        with self._source.folder(self._staged_paths[change.path]) as folder:
            status = os.fstat(folder)
            _require(status.st_ino == inode)
            self._complete(folder, change, granted, {}, status.st_mode & stat.S_ISGID)

    def _complete(self, target: int, change: Change, granted: Acl, kept: attributes.Attributes, bits: int = 0) -> None:
        assert change.status
        if not attributes.write(target, {**kept, **attributes.data(change.attributes)}):
            omit(self._work.omissions, Omitted.ATTRIBUTES, change.path)
        access.grant(target, granted, bits)
        os.utime(target, ns=(time.time_ns(), change.status.st_mtime_ns))
        access.compare(change, Protection.of(target), self._runner, self._work.omissions)
        self._work.staged[change.path] = Stamp.of(status := os.fstat(target))._replace(inode=status.st_ino)


def _require(is_ours: bool) -> None:
    """Whoever can write to the folder could have put something else under the name, for root to give away."""
    if not is_ours:
        raise OSError(errno.ESTALE, "it has just been changed")
