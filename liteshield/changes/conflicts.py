"""Decides which changes can be applied to a source as it is now."""

import stat
from collections.abc import Sequence
from typing import NamedTuple

from liteshield.changes import upper
from liteshield.changes.access import Protection, folder_mode, usual_mode
from liteshield.changes.baseline import Stamp
from liteshield.changes.remains import leftovers_at_top
from liteshield.changes.source import Source, parent_of, parents_of
from liteshield.changes.store import Overlay
from liteshield.changes.survey import Change, kind_of, same_content


class Verdict(NamedTuple):
    pending: list[Change]
    """Parents first. What the source already has is left out, or is a touch if it is a folder."""
    conflicts: list[tuple[str, str]]
    """A path, and what has happened to it."""


def judge(changes: Sequence[Change], overlay: Overlay, source: Source) -> Verdict:
    judged = _Judge(changes, overlay, source)
    for change in changes:
        if not change.skipped:
            judged.add(change)
    return judged.verdict


def _only_first_is_folder(first: Stamp | None, second: Stamp | None) -> bool:
    return kind_of(first) == "directory" and kind_of(second) != "directory"


class _Judge:
    def __init__(self, changes: Sequence[Change], overlay: Overlay, source: Source) -> None:
        self.verdict = Verdict([], [])
        self._overlay, self._source = overlay, source
        self._made = {each.path for each in changes if _only_first_is_folder(each.after, each.before)}
        self._absent: set[str] = set()
        # A folder stays for the sake of what `apply` may not delete in it.
        skipped = [each for each in changes if each.skipped and each.before and each.skipped != "special file"]
        self._staying = {above: "a .git" for each in skipped for above in parents_of(each.path)}
        for each in changes:
            if _only_first_is_folder(each.before, each.after) and self._holds_hidden(each.path):
                self._staying |= dict.fromkeys((each.path, *parents_of(each.path)), "hidden files")
        # The first release's apply left new folders at 0700 if it was killed, and could leave a replaced one missing.
        self._is_half_applied = any(name not in overlay.baseline.stamps for name in leftovers_at_top(source))

    def add(self, change: Change) -> None:
        status = None if parent_of(change.path) in self._absent else self._source.look(change.path)
        now = Stamp.of(status) if status else None
        if not now:
            self._absent.add(change.path)
        if kind_of(now) == kind_of(change.after) == "directory":
            assert now
            self._add_folder(change, now)
        elif change.is_touch:
            if kind_of(now) == change.kind:
                self.verdict.pending.append(change._replace(before=now))
        elif not self._is_applied(change, now):
            replaces_folder = kind_of(change.before) == "directory" and change.kind != "directory"
            if self._is_half_applied and not now and replaces_folder:
                change = change._replace(before=None)
            self._add_step(change, now)

    def _holds_hidden(self, folder: str) -> bool:
        """As it is now, since the host may have made such a file during the run."""
        hidden = self._overlay.baseline.hidden
        status = self._source.look(folder) if hidden.hidings else None
        if not status or not stat.S_ISDIR(status.st_mode):
            return False
        paths = (f"{folder}/{name}" for name in self._source.names_in(folder))
        return any(hidden.holds(path, found.st_mode) for path in paths if (found := self._source.look(path)))

    def _add_folder(self, change: Change, now: Stamp) -> None:
        """It stays in place, so at most its mode is at stake."""
        if kind_of(change.before) != "directory":
            is_unfinished = self._is_half_applied and stat.S_IMODE(now.mode) == 0o700
            change = change._replace(before=now, is_touch=not is_unfinished)
        if not change.is_touch:
            with self._source.pinned(change.path) as pinned:
                change = change._replace(is_touch=stat.S_IMODE(now.mode) == folder_mode(change, Protection.of(pinned)))
        if change.is_touch or now == change.before:
            self.verdict.pending.append(change)
        else:
            self.verdict.conflicts.append((change.path, "was changed since the run began"))

    def _add_step(self, change: Change, now: Stamp | None) -> None:
        if change.path in self._staying and kind_of(change.after) != "directory":
            if change.after:
                self.verdict.conflicts.append(
                    (change.path, f"holds {self._staying[change.path]}, so nothing can take its place")
                )
        elif cause := self._conflict(change, now):
            self.verdict.conflicts.append((change.path, cause))
        else:
            self.verdict.pending.append(change)

    def _conflict(self, change: Change, now: Stamp | None) -> str:
        if now != change.before:
            if not change.before:
                return "was created since the run began"
            return "was changed since the run began" if now else "was deleted since the run began"
        if _only_first_is_folder(now, change.after):
            known = set(self._overlay.baseline.names_in(change.path))
            return "" if known.issuperset(self._source.names_in(change.path)) else "has new files since the run began"
        parent = parent_of(change.path)
        if now is None and parent and parent not in self._made:
            status = self._source.look(parent)
            if status is None or not stat.S_ISDIR(status.st_mode):
                return "is in a folder that was deleted or replaced since the run began"
        return ""

    def _is_applied(self, change: Change, now: Stamp | None) -> bool:
        if not now or not change.after or kind_of(now) != kind_of(change.after):
            return not now and not change.after
        if now == change.before:
            return False
        if change.kind == "link":
            return self._source.link(change.path) == change.link
        # An earlier apply gave it the run's time, and whatever mode its ACL and its group allowed.
        is_ours = now.modified == change.after.modified and (not change.before or now.inode != change.before.inode)
        if now.size != change.after.size or not (is_ours or stat.S_IMODE(now.mode) == usual_mode(change)):
            return False
        try:
            with self._source.open(change.path) as old, upper.file_at(self._overlay.store, change.path) as new:
                return same_content(old, new)
        except PermissionError:
            return False
