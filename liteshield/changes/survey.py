"""Finds what a run changed, by comparing an overlay's upper layer with its baseline."""

import os
import stat
import unicodedata
from collections.abc import Callable, Iterator
from types import MappingProxyType
from typing import BinaryIO, Literal, NamedTuple

from liteshield.changes import attributes, marks, upper
from liteshield.changes.attributes import Attributes
from liteshield.changes.baseline import Stamp
from liteshield.changes.results import Kind
from liteshield.changes.source import Source
from liteshield.changes.store import Overlay, passing_over_moves
from liteshield.errors import LiteShieldError, failing_as, quoted
from liteshield.system import folders

SPARE_PREFIX = ".liteshield-apply-"
"""Starts the names under which `apply` keeps files while it works."""

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}


class Change(NamedTuple):
    """One path, relative to the source. `before` is None if it was added, and `after` if it was deleted."""

    path: str
    before: Stamp | None
    after: Stamp | None
    link: str = ""
    """Where it leads afterwards, if it is a link."""
    status: os.stat_result | None = None
    """That of the run's own copy, like the next two."""
    attributes: Attributes = MappingProxyType({})
    group: int = 0
    is_touch: bool = False
    """It has at most a new time or, if it is a folder, new attributes. `list` and `diff` leave it out."""

    @property
    def action(self) -> Literal["added", "modified", "deleted"]:
        if not self.before:
            return "added"
        return "modified" if self.after else "deleted"

    @property
    def kind(self) -> Kind:
        return kind_of(self.after or self.before)

    @property
    def has_new_time(self) -> bool:
        """Never for a folder, whose stamp has no time."""
        return bool(self.before and self.after and self.before.modified != self.after.modified)

    @property
    def skipped(self) -> str:
        """Why `apply` leaves it out, or ""."""
        if is_in_git(self.path):
            return ".git"
        if f"/{SPARE_PREFIX}" in f"/{self.path}":
            return "reserved name"
        return "special file" if kind_of(self.after) == "special" else ""


def kind_of(stamp: Stamp | None) -> Kind:
    return _KINDS.get(stat.S_IFMT(stamp.mode), "special") if stamp else "nothing"


def is_in_git(path: str) -> bool:
    """Also by the spellings that case-folding and Windows file systems take for .git."""
    visible = path if path.isascii() else "".join(each for each in path if unicodedata.category(each) != "Cf")
    return any(name.rstrip(". ") in (".git", "git~1") for name in visible.casefold().split("/"))


def survey(overlay: Overlay, source: Source, enters: Callable[[Change], bool] = lambda _: True) -> list[Change]:
    """Parents come first, from the source itself on. A deleted folder has an entry for all that was in it.

    `enters` says whether to look into a folder that the run has left.
    """
    with failing_as(f"cannot read the changes to {overlay.path}"), upper.folder_at(overlay.store, ["upper"]) as root:
        status = os.fstat(root)
        own = marks.with_acls(attributes.read(root), status.st_mode)
        top = Change("", Stamp.of(status), Stamp.of(status), "", status, own, status.st_gid, is_touch=True)
        return [top, *_Survey(overlay, source, enters).folder(root, "", hides=False)]


def count_beneath(overlay: Overlay, path: str) -> int:
    """The paths in a folder that the run has added. It looks at none of them, and so is far quicker than a survey."""

    def count(parent: int, names: list[str], inner: str) -> int:
        _require_shallow(inner)
        with passing_over_moves(overlay), upper.folder_at(parent, names) as folder, os.scandir(folder) as listing:
            entries = [(each.name, each.is_dir(follow_symlinks=False)) for each in listing]
            return len(entries) + sum(count(folder, [name], f"{inner}/{name}") for name, enters in entries if enters)
        return 0

    with failing_as(f"cannot read the changes to {overlay.path}"):
        return count(overlay.store, ["upper", *path.split("/")], path)


def _require_shallow(path: str) -> None:
    if path.count("/") >= folders.MAX_DEPTH:
        message = f"the run nested folders over {folders.MAX_DEPTH} deep, at {quoted(path)}"
        raise LiteShieldError(message, "delete that tree from the folder of changes to see the rest")


def same_content(first: BinaryIO, second: BinaryIO) -> bool:
    """What is a hole in both is not read, since a workload can make terabytes of that."""
    one, other = first.fileno(), second.fileno()
    if os.fstat(one).st_size != os.fstat(other).st_size:
        return False
    compared = 0
    for offset, chunk in folders.data_chunks(one):
        if os.pread(other, len(chunk), offset) != chunk:
            return False
        compared += len(chunk)
    return compared == os.fstat(one).st_size or all(
        os.pread(one, len(chunk), offset) == chunk for offset, chunk in folders.data_chunks(other)
    )


def _with_kept_bits(change: Change) -> Change:
    """With the set-ID bits that the source has at the path, and that the run has not taken away."""
    if not change.before or not change.after:
        return change
    kept = change.before.mode & marks.set_id_bits(change.attributes, change.after.mode)
    return change._replace(after=change.after._replace(mode=change.after.mode | kept))


class _Survey:
    def __init__(self, overlay: Overlay, source: Source, enters: Callable[[Change], bool]) -> None:
        self._enters = enters
        self._baseline = overlay.baseline
        self._source = source
        self._overlay = overlay

    def folder(self, folder: int, path: str, hides: bool) -> Iterator[Change]:
        """`hides` says that the source's entries no longer show through."""
        _require_shallow(path)
        for name in sorted({*os.listdir(folder), *(self._baseline.names_in(path) if hides else ())}):
            with passing_over_moves(self._overlay):
                yield from self._entry(folder, name, f"{path}/{name}" if path else name, hides)

    def _entry(self, folder: int, name: str, path: str, hides: bool) -> Iterator[Change]:
        before, status = self._baseline.stamps.get(path), folders.look(folder, name)
        after = None if status is None or upper.is_whiteout(status) else Stamp.of(status)
        if after and self._baseline.hidden.holds(path, after.mode):
            return  # Fs lets the run make no such name, and `apply` does not rest on that.
        link = os.readlink(name, dir_fd=folder) if kind_of(after) == "link" else ""
        if status and after:
            own = upper.attributes_of(folder, name, status)
            status = marks.as_closed(own, status)
            after, own = Stamp.of(status), dict(marks.with_acls(own, status.st_mode))
            group = marks.group_of(own, status, self._baseline, self._source)
            if self._overlay.is_image:
                after = after._replace(mode=after.mode | marks.set_id_bits(own, after.mode))
            change = Change(path, before, after, link, status, own, group)
        else:
            change = Change(path, before, None)
        if not before and upper.is_mount_point(change.attributes):
            yield from self._mount_point(change, folder, name)
            return
        if before or after:
            touch = _with_kept_bits(change)._replace(is_touch=True)
            yield touch if self._is_only_touched(touch, folder, name) else change
        if kind_of(after) == "directory" and not self._enters(change):
            return
        if kind_of(after) == "directory":
            with upper.folder_at(folder, [name]) as inner:
                yield from self.folder(inner, path, hides or upper.is_opaque(inner))
        else:
            for below in self._baseline.beneath(path):
                yield Change(below, self._baseline.stamps[below], None)

    def _mount_point(self, change: Change, folder: int, name: str) -> Iterator[Change]:
        """It counts only if the workload has put something in it."""
        if change.kind == "directory":
            with upper.folder_at(folder, [name]) as inner:
                beneath = list(self.folder(inner, change.path, hides=False))
            yield from [change, *beneath] if beneath else ()
        elif change.after and change.after.size:
            yield change

    def _is_only_touched(self, change: Change, folder: int, name: str) -> bool:
        """A file is copied up as soon as it is opened for writing, or gets new times."""
        before, after = change.before, change.after
        if not before or not after or (before.mode, before.size) != (after.mode, after.size):
            return False
        if change.kind == "directory":
            return True
        try:
            if (status := self._source.look(change.path)) is None:
                return False
            now = Stamp.of(status)
            if now != before and not now.is_moved(before._replace(modified=after.modified)):
                return False
            if change.kind != "file":
                return change.kind == "special" or self._source.link(change.path) == change.link
            with self._source.open(change.path) as old, upper.file_in(folder, name) as new:
                return self._has_same_attributes(change, old) and same_content(old, new)
        except PermissionError:
            return False

    def _has_same_attributes(self, change: Change, old: BinaryIO) -> bool:
        own, present = attributes.data(change.attributes), attributes.data(attributes.read(old.fileno()))
        return own == present if self._baseline.has_attributes else own.items() <= present.items()
