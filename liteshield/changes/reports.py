"""The work of `list`, `diff` and `apply` in their confined child, and what each reports to the parent.

A report is a kind and a list: "entries", "lines" of a diff, "applied" overlays, or "notes" for the user.
"""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from liteshield.changes.apply import apply_changes
from liteshield.changes.confined import Opened
from liteshield.changes.ignored import Ignored, Surroundings
from liteshield.changes.journal import unfinished_phase
from liteshield.changes.patch import patch_lines
from liteshield.changes.remains import find_remains, leftovers_at_top
from liteshield.changes.results import AppliedOverlay, Entry
from liteshield.changes.selection import select
from liteshield.changes.source import Source
from liteshield.changes.store import Overlay, passing_over_moves
from liteshield.changes.survey import Change, kind_of, survey
from liteshield.errors import failing_as

_SKIPPED = {".git": "in .git", "special file": "to FIFOs and sockets", "reserved name": "to .liteshield-apply-*"}
_GIT_DATA = re.compile(
    r"(?:^|/)\.git/(?:modules/.+/)?"
    r"(?:(?:objects|refs|reftable|logs)(?:/|\Z)|(?:index|packed-refs|ORIG_HEAD|FETCH_HEAD|COMMIT_EDITMSG|AUTO_MERGE)\Z)"
)
_BATCH = 1000
_NAMED_AT_MOST = 5


class _Shown(NamedTuple):
    overlay: Overlay
    source: Source
    changes: list[tuple[Change, str | None]]
    """Each with the path for which Git ignores it."""


def report_list(opened: Opened, paths: Sequence[str], surroundings: Sequence[Surroundings]) -> None:
    for overlay, _, changes in _shown_changes(opened, paths, surroundings):
        _report(opened, "entries", [_as_entry(overlay, change, ignored) for change, ignored in changes])


def report_diff(opened: Opened, paths: Sequence[str], surroundings: Sequence[Surroundings]) -> None:
    """Without `surroundings`, what Git ignores is compared too."""
    for overlay, source, changes in _shown_changes(opened, paths, surroundings):
        lines: list[str] = []
        for change in (change for change, ignored in changes if not change.skipped and not ignored):
            label = change.path if len(opened.overlays) == 1 else os.path.join(overlay.path, change.path)[1:]
            with failing_as(f"cannot compare {change.path}"), passing_over_moves(overlay):
                lines += list(patch_lines(change, overlay, source, label))
            if len(lines) >= _BATCH or (change.after and change.after.size > 1 << 16):
                _report(opened, "lines", lines)
                lines = []
        _report(opened, "lines", lines)
        if tops := [ignored for _, ignored in changes if ignored]:
            _note(opened, f"left out {ignored_summary(tops)}; --all shows them")
        _note_skipped(opened, [change for change, _ in changes])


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
            _note(opened, f"written after the run's changes, so rebuild it if it is built from them: {newer}")


def counted_changes(number: int) -> str:
    return "1 change" if number == 1 else f"{number:,} changes"


def ignored_summary(tops: Sequence[str]) -> str:
    """`tops` has, for each change, the path for which it is ignored. Single files come first, such as .env."""
    distinct = sorted(set(tops), key=lambda path: (path.count("/"), path))
    more = f" and {len(distinct) - _NAMED_AT_MOST:,} more" if len(distinct) > _NAMED_AT_MOST else ""
    return f"{counted_changes(len(tops))} that Git ignores: {', '.join(distinct[:_NAMED_AT_MOST])}{more}"


def _shown_changes(opened: Opened, paths: Sequence[str], surroundings: Sequence[Surroundings]) -> Iterator[_Shown]:
    if was_interrupted := unfinished_phase(opened.overlays[0].folder):
        _note(opened, "an apply was interrupted, so the source may be half changed; run `changes apply` again")
    surveys = list(map(survey, opened.overlays, opened.sources))
    for index, selection in enumerate(select(paths, opened.overlays, surveys)):
        overlay, source = opened.overlays[index], opened.sources[index]
        if not was_interrupted:
            _note_leftovers(opened, overlay, leftovers_at_top(source))
        changes = [change for change in surveys[index] if selection.holds(change.path)]
        if touched := [each.path for each in changes if each.is_touch and each.has_new_time and not each.skipped]:
            _note(opened, f"apply also sets the time of {_some(overlay.path, touched)}")
        ignored = Ignored(overlay, source, surroundings[index]) if surroundings else None
        shown = _Shown(overlay, source, [])
        for change in (change for change in changes if not change.is_touch):
            top = ignored.outermost(change) if ignored else None
            is_summed_up = top and not selection.names_part_of(top.removesuffix("/"))
            shown.changes.append((change, os.path.join(overlay.path, top) if top and is_summed_up else None))
        yield shown


def _as_entry(overlay: Overlay, change: Change, ignored: str | None) -> Entry:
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
