"""Decides which changes can be applied to a source as it is now."""

import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from liteshield.changes import upper
from liteshield.changes.baseline import Stamp
from liteshield.changes.source import Source
from liteshield.changes.store import Overlay
from liteshield.changes.survey import Change, is_in_git, kind_of, same_content
from liteshield.compiler.tree import lineage


class Verdict(NamedTuple):
    pending: list[Change]
    """Parents first. What the source already has is left out."""
    conflicts: list[tuple[str, str]]
    """A path, and what has happened to it."""


def applied_mode(change: Change) -> int:
    """No set-ID or sticky bit, and no write access for others than the owner, unless the source had given it."""
    assert change.after
    same_kind = change.before and kind_of(change.before) == kind_of(change.after)
    had = change.before.mode if change.before and same_kind else 0
    inherited = had & (stat.S_ISGID | stat.S_ISVTX) if change.kind == "directory" else 0
    return change.after.mode & (0o755 | (had & 0o022) | inherited)


def judge(changes: Sequence[Change], overlay: Overlay, source: Source) -> Verdict:
    judged = _Judge(changes, overlay, source)
    for change in changes:
        if not change.skipped:
            judged.add(change)
    return judged.verdict


def _parents(path: str) -> Iterator[str]:
    return (above[1:] for above in lineage(f"/{path}") if above not in ("/", f"/{path}"))


class _Judge:
    def __init__(self, changes: Sequence[Change], overlay: Overlay, source: Source) -> None:
        self.verdict = Verdict([], [])
        self._overlay, self._source = overlay, source
        self._made = {change.path for change in changes if kind_of(change.after) == "directory"}
        # A folder stays for the sake of a .git in it.
        skipped = [change for change in changes if change.skipped and change.before]
        self._holding_git = {above for each in skipped if is_in_git(each.path) for above in _parents(each.path)}

    def add(self, change: Change) -> None:
        status = self._source.look(change.path)
        now = Stamp.of(status) if status else None
        if self._is_applied(change, now):
            return
        if change.path in self._holding_git and kind_of(change.after) != "directory":
            if change.after:
                self.verdict.conflicts.append((change.path, "holds a .git, so nothing can take its place"))
        elif cause := self._conflict(change, now):
            self.verdict.conflicts.append((change.path, cause))
        else:
            self.verdict.pending.append(change)

    def _conflict(self, change: Change, now: Stamp | None) -> str:
        if now != change.before:
            return f"was {'created' if not change.before else 'changed' if now else 'deleted'} since the run began"
        if kind_of(now) == "directory" != kind_of(change.after):
            known = set(self._overlay.baseline.names_in(change.path))
            return "" if known.issuperset(self._source.names_in(change.path)) else "has new files since the run began"
        parent = change.path.rpartition("/")[0]
        if now is None and parent and parent not in self._made:
            status = self._source.look(parent)
            if status is None or not stat.S_ISDIR(status.st_mode):
                return "is in a folder that was deleted or replaced since the run began"
        return ""

    def _is_applied(self, change: Change, now: Stamp | None) -> bool:
        if not now or not change.after or kind_of(now) != kind_of(change.after):
            return not now and not change.after
        if change.kind == "link":
            return self._source.link(change.path) == change.link
        if change.kind == "directory":
            return kind_of(change.before) != "directory" or stat.S_IMODE(now.mode) == applied_mode(change)
        if (stat.S_IMODE(now.mode), now.size) != (applied_mode(change), change.after.size):
            return False
        try:
            with self._source.open(change.path) as old, upper.file_at(self._overlay.store, change.path) as new:
                return same_content(old, new)
        except PermissionError:
            return False
