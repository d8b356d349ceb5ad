"""What the `changes` commands say. This runs in their confined child, which reports lines for the parent to escape."""

import os
from collections.abc import Iterator, Sequence

from liteshield.changes.apply import apply_changes
from liteshield.changes.confined import Opened
from liteshield.changes.journal import unfinished_phase
from liteshield.changes.patch import patch_lines
from liteshield.changes.remains import find_remains, leftovers_at_top
from liteshield.changes.source import Source
from liteshield.changes.store import Overlay
from liteshield.changes.survey import Change, survey
from liteshield.errors import failing_as, printable

_SKIPPED = {".git": "in .git", "special file": "to FIFOs and sockets", "reserved name": "to .liteshield-apply-*"}
_BATCH = 1000


def report_list(opened: Opened) -> None:
    for overlay, _, changes in _shown_changes(opened):
        _report(opened, "lines", [_as_line(overlay, change) for change in changes])


def report_data(opened: Opened) -> None:
    for overlay, _, changes in _shown_changes(opened):
        _report(opened, "data", [_as_data(overlay, change) for change in changes])


def report_diff(opened: Opened) -> None:
    for overlay, source, changes in _shown_changes(opened):
        for change in (change for change in changes if not change.skipped):
            label = change.path if len(opened.overlays) == 1 else os.path.join(overlay.path, change.path)[1:]
            with failing_as(f"cannot compare {change.path}"):
                lines = list(patch_lines(change, overlay, source, label))
            _report(opened, "lines", lines)
        _note_skipped(opened, changes)


def apply_and_report(opened: Opened) -> None:
    applied = apply_changes(opened.overlays, opened.sources, lambda text: _note(opened, text), opened.before_writing)
    for (overlay, work, changes), source in zip(applied, opened.sources, strict=True):
        if overlay.is_image:
            _note(opened, f"left out the changes to the image at {overlay.path}")
            continue
        _note(opened, f"applied {_count(work.changed)} to {overlay.source}")
        _note_skipped(opened, changes)
        for kind, paths in work.omissions.items():
            _note(opened, f"did not carry over {kind} of {_some(overlay.source, paths)}")
        remains = find_remains(overlay, source, changes)
        _note_leftovers(opened, overlay, remains.leftovers)
        if remains.newer and work.changed:
            newer = _some(overlay.source, remains.newer)
            _note(opened, f"written after the run's changes, so rebuild it if it is built from them: {newer}")


def _shown_changes(opened: Opened) -> Iterator[tuple[Overlay, Source, list[Change]]]:
    if was_interrupted := unfinished_phase(opened.overlays[0].folder):
        _note(opened, "an apply was interrupted, so the source may be half changed; run `changes apply` again")
    for overlay, source in zip(opened.overlays, opened.sources, strict=True):
        if not was_interrupted:
            _note_leftovers(opened, overlay, leftovers_at_top(source))
        changes = survey(overlay, source)
        if touched := [each.path for each in changes if each.is_touch and not each.skipped and each.has_new_time]:
            _note(opened, f"apply also sets the time of {_some(overlay.path, touched)}")
        yield overlay, source, [change for change in changes if not change.is_touch]


def _as_data(overlay: Overlay, change: Change) -> dict[str, object]:
    return {
        "change": change.action,
        "type": change.kind,
        "path": os.path.join(overlay.path, change.path),
        "source": os.path.join(overlay.source, change.path),
        "mode": f"{change.after.mode & 0o7777:04o}" if change.after else None,
        "target": change.link or None,
        "skipped": change.skipped or None,
    }


def _as_line(overlay: Overlay, change: Change) -> str:
    def shown(text: str) -> str:
        return printable(text.replace("\\", "\\\\"))

    line = f"{change.action:<9}{shown(os.path.join(overlay.path, change.path))}"
    if change.kind == "directory":
        line += "/"
    if change.link:
        line += f" -> {shown(change.link)}"
    elif change.before and change.after and 0 < change.before.mode ^ change.after.mode <= 0o7777:
        line += f"  (mode {change.before.mode & 0o7777:o} to {change.after.mode & 0o7777:o})"
    return line + (f"  (apply skips it: {change.skipped})" if change.skipped else "")


def _count(number: int) -> str:
    return "1 change" if number == 1 else f"{number} changes"


def _some(folder: str, paths: list[str]) -> str:
    return os.path.join(folder, paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def _note_leftovers(opened: Opened, overlay: Overlay, paths: list[str]) -> None:
    if paths:
        left = _some(overlay.source, paths)
        _note(opened, f"an interrupted apply left what it replaced in {left}; delete that once you miss nothing")


def _note_skipped(opened: Opened, changes: list[Change]) -> None:
    for reason, where in _SKIPPED.items():
        if number := sum(change.skipped == reason and not change.is_touch for change in changes):
            _note(opened, f"skipped {_count(number)} {where}")


def _note(opened: Opened, text: str) -> None:
    opened.report(["note", text])


def _report(opened: Opened, kind: str, items: Sequence[object]) -> None:
    """In parts, since a message's size has a bound."""
    for start in range(0, len(items), _BATCH):
        opened.report([kind, items[start : start + _BATCH]])
