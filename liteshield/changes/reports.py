"""The work of `list`, `diff` and `apply` in their confined child, and what each reports to the parent.

A report is a kind and a list: "entries", "lines" of a diff, "applied" overlays, or "notes" for the user.
"""

import os
import re
import stat
from collections.abc import Iterator, Sequence

from liteshield.changes.apply import apply_changes
from liteshield.changes.confined import Opened
from liteshield.changes.ignored import Ignored, Surroundings
from liteshield.changes.journal import unfinished_phase
from liteshield.changes.patch import patch_lines
from liteshield.changes.remains import find_remains, leftovers_at_top
from liteshield.changes.results import AppliedOverlay, Entry
from liteshield.changes.selection import require_known, select
from liteshield.changes.source import Source
from liteshield.changes.store import Overlay, passing_over_moves
from liteshield.changes.survey import Change, count_beneath, kind_of, survey
from liteshield.errors import failing_as

_SKIPPED = {".git": "in .git", "special file": "to FIFOs and sockets", "reserved name": "to .liteshield-apply-*"}
_GIT_DATA = re.compile(
    r"(?:^|/)\.git/(?:modules/.+/)?"
    r"(?:(?:objects|refs|reftable|logs)(?:/|\Z)|(?:index|packed-refs|ORIG_HEAD|FETCH_HEAD|COMMIT_EDITMSG|AUTO_MERGE)\Z)"
)
_BATCH = 1000
_NAMED_AT_MOST = 5


class _Review:
    """Decides what is shown of one overlay, and what is summed up."""

    def __init__(
        self, overlay: Overlay, source: Source, paths: Sequence[str], surroundings: Surroundings | None, sums_up: bool
    ) -> None:
        self.overlay, self.source = overlay, source
        self._selection = select(paths, overlay)
        self._ignored = Ignored(overlay, source, surroundings) if surroundings else None
        self._sums_up = sums_up
        self._unlisted: dict[str, int] = {}
        self.changes = [each for each in survey(overlay, source, self._enters) if self._selection.holds(each.path)]

    def ignored(self, change: Change) -> str | None:
        """The sandbox's path for which Git ignores it, unless the user has asked for that."""
        top = self._ignored.outermost(change) if self._ignored else None
        if top is None or self._selection.names_part_of(top.removesuffix("/")):
            return None
        return os.path.join(self.overlay.path, top)

    def entries(self) -> Iterator[tuple[Change, Entry]]:
        for change in (change for change in self.changes if not change.is_touch):
            yield change, _as_entry(self.overlay, change, self.ignored(change), self._unlisted.get(change.path, 0))

    def _enters(self, folder: Change) -> bool:
        if not self._selection.holds(folder.path):
            return self._selection.names_part_of(folder.path)
        if not self._sums_up or folder.before or not self.ignored(folder):
            return True
        self._unlisted[folder.path] = count_beneath(self.overlay, folder.path)
        return False


def report_list(opened: Opened, paths: Sequence[str], surroundings: Sequence[Surroundings], sums_up: bool) -> None:
    for review in _reviews(opened, paths, surroundings, sums_up):
        _report(opened, "entries", [entry for _, entry in review.entries()])


def report_diff(opened: Opened, paths: Sequence[str], surroundings: Sequence[Surroundings]) -> None:
    """Without `surroundings`, what Git ignores is compared too."""
    for review in _reviews(opened, paths, surroundings, sums_up=True):
        overlay, entries = review.overlay, list(review.entries())
        lines: list[str] = []
        for change in (change for change, entry in entries if not entry.skipped and not entry.ignored):
            label = change.path if len(opened.overlays) == 1 else os.path.join(overlay.path, change.path)[1:]
            with failing_as(f"cannot compare {change.path}"), passing_over_moves(overlay):
                lines += list(patch_lines(change, overlay, review.source, label))
            if len(lines) >= _BATCH or (change.after and change.after.size > 1 << 16):
                _report(opened, "lines", lines)
                lines = []
        _report(opened, "lines", lines)
        if summary := ignored_summary([entry for _, entry in entries]):
            _note(opened, f"left out {summary}; --all shows them")
        _note_skipped(opened, review.changes)


def apply_and_report(opened: Opened, paths: tuple[str, ...]) -> None:
    applied = apply_changes(
        opened.overlays, opened.sources, lambda text: _note(opened, text), opened.before_writing, paths
    )
    for (overlay, work, changes, chosen), source in zip(applied, opened.sources, strict=True):
        if overlay.is_image:
            _note(opened, f"left out the changes to the image at {overlay.path}")
            continue
        _report(opened, "applied", [AppliedOverlay(overlay.source, work.changed)])
        _note(opened, f"applied {counted_changes(work.changed)} to {overlay.source}")
        _note_skipped(opened, chosen)
        for kind, omitted in work.omissions.items():
            _note(opened, f"did not carry over {kind} of {_some(overlay.source, omitted)}")
        remains = find_remains(overlay, source, changes)
        _note_leftovers(opened, overlay, remains.leftovers)
        if remains.newer and work.changed:
            newer = _some(overlay.source, remains.newer)
            _note(opened, f"the host changed this after the run, so `make` would take it for up to date: {newer}")


def counted_changes(number: int) -> str:
    return "1 change" if number == 1 else f"{number:,} changes"


def ignored_summary(entries: Sequence[Entry]) -> str:
    """Empty if Git ignores none. Single files at the top are named first, such as .env."""
    tops = sorted({each.ignored for each in entries if each.ignored}, key=lambda path: (path.count("/"), path))
    number = sum(1 + each.unlisted for each in entries if each.ignored)
    more = f" and {len(tops) - _NAMED_AT_MOST:,} more" if len(tops) > _NAMED_AT_MOST else ""
    return f"{counted_changes(number)} that Git ignores: {', '.join(tops[:_NAMED_AT_MOST])}{more}" if tops else ""


def _reviews(
    opened: Opened, paths: Sequence[str], surroundings: Sequence[Surroundings], sums_up: bool
) -> list[_Review]:
    if was_interrupted := unfinished_phase(opened.overlays[0].folder):
        _note(opened, "an apply was interrupted, so the source may be half changed; run `changes apply` again")
    reviews = [
        _Review(overlay, source, paths, surroundings[index] if surroundings else None, sums_up)
        for index, (overlay, source) in enumerate(zip(opened.overlays, opened.sources, strict=True))
    ]
    require_known(paths, opened.overlays, [review.changes for review in reviews])
    for review in reviews:
        if not was_interrupted:
            _note_leftovers(opened, review.overlay, leftovers_at_top(review.source))
        if touched := [
            each.path for each in review.changes if each.is_touch and each.has_new_time and not each.skipped
        ]:
            _note(opened, f"apply also sets the time of {_some(review.overlay.path, touched)}")
    return reviews


def _as_entry(overlay: Overlay, change: Change, ignored: str | None, unlisted: int) -> Entry:
    before, after = change.before, change.after
    has_new_mode = before and after and kind_of(before) == kind_of(after) and before.mode != after.mode
    skipped = change.skipped
    return Entry(
        change.action,
        change.kind,
        os.path.join(overlay.path, change.path),
        os.path.join(overlay.source, change.path),
        stat.S_IMODE(after.mode) if after else None,
        stat.S_IMODE(before.mode) if before and has_new_mode else None,
        change.link or None,
        skipped or None,
        ignored,
        bool(skipped and _GIT_DATA.search(change.path)),
        unlisted,
    )


def _some(folder: str, paths: list[str]) -> str:
    return os.path.join(folder, paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def _note_leftovers(opened: Opened, overlay: Overlay, paths: list[str]) -> None:
    if paths:
        left = _some(overlay.source, paths)
        _note(opened, f"an interrupted apply left what it replaced in {left}; delete that once you miss nothing")


def _note_skipped(opened: Opened, changes: list[Change]) -> None:
    skipped = [(reason, each.path) for each in changes if not each.is_touch and (reason := each.skipped)]
    for reason, where in _SKIPPED.items():
        if paths := [path for own, path in skipped if own == reason]:
            has_commits = reason == ".git" and any(".git/" in path and "/objects/" in path for path in paths)
            advice = "; `changes fetch` brings the commits" if has_commits else ""
            _note(opened, f"skipped {counted_changes(len(paths))} {where}{advice}")


def _note(opened: Opened, text: str) -> None:
    opened.report(["notes", [text]])


def _report(opened: Opened, kind: str, items: Sequence[object]) -> None:
    """In parts, since a message's size has a bound."""
    for start in range(0, len(items), _BATCH):
        opened.report([kind, items[start : start + _BATCH]])
