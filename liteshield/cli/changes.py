"""The `changes` commands. Whatever they print of a workload's names and files is escaped."""

import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from liteshield.errors import LiteShieldError, printable

if TYPE_CHECKING:
    from liteshield.changes.apply import Applied
    from liteshield.changes.source import Source
    from liteshield.changes.store import Overlay
    from liteshield.changes.survey import Change

app = typer.Typer(name="changes", help="Show or keep what a run wrote to its overlays.", rich_markup_mode=None)

_SKIPPED = {".git": "in .git", "special file": "to FIFOs and sockets", "reserved name": "to .liteshield-apply-*"}

_Directory = Annotated[str, typer.Argument(metavar="DIR", help="The folder that `run --changes` wrote.")]


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


@app.command("list")
def list_changes(
    directory: _Directory,
    output_format: Annotated[Format, typer.Option("--format", help="The output's format.")] = Format.TEXT,
) -> None:
    """List the paths that were added, modified and deleted."""
    import json

    from liteshield.changes.source import open_source
    from liteshield.changes.store import open_changes

    found: list[tuple[Overlay, Change]] = []
    with open_changes(directory) as overlays:
        _note_interruption(overlays)
        for overlay in overlays:
            with open_source(overlay.source) as source:
                found += [(overlay, change) for change in _shown_changes(overlay, source)]
    if output_format is Format.JSON:
        print(json.dumps([_as_data(*each) for each in found], indent=2))
    else:
        _print_lines(_as_line(*each) for each in found)


@app.command()
def diff(directory: _Directory) -> None:
    """Show how the files differ from the source's, as a unified diff."""
    from liteshield.changes.patch import patch_lines
    from liteshield.changes.source import open_source
    from liteshield.changes.store import open_changes

    with open_changes(directory) as overlays:
        _note_interruption(overlays)
        for overlay in overlays:
            with open_source(overlay.source) as source:
                changes = _shown_changes(overlay, source)
                for change in (change for change in changes if not change.skipped):
                    label = change.path if len(overlays) == 1 else os.path.join(overlay.path, change.path)[1:]
                    try:
                        lines = list(patch_lines(change, overlay, source, label))
                    except OSError as error:
                        raise LiteShieldError(f"cannot compare {change.path}: {error.strerror}") from error
                    _print_lines("\t".join(map(printable, line.split("\t"))) for line in lines)
            _note_skipped(changes)


@app.command()
def apply(directory: _Directory) -> None:
    """Make the changes in the source, except those in .git.

    If one of the paths has also changed in the source since the run began, nothing is changed. An apply that
    was interrupted is first finished or undone.
    """
    from liteshield.changes.apply import apply_changes
    from liteshield.changes.store import open_changes

    with open_changes(directory, exclusive=True) as overlays:
        for applied in apply_changes(overlays, _note):
            _note_applied(applied)


def _shown_changes(overlay: "Overlay", source: "Source") -> "list[Change]":
    from liteshield.changes.journal import unfinished_phase
    from liteshield.changes.remains import leftovers_at_top
    from liteshield.changes.survey import survey

    if not unfinished_phase(overlay.folder):
        _note_leftovers(overlay, leftovers_at_top(source))
    changes = survey(overlay, source)
    touched = [each.path for each in changes if each.is_touch and not each.skipped and each.has_new_time]
    if touched:
        _note(f"apply also sets the time of {_some(overlay.path, touched)}")
    return [change for change in changes if not change.is_touch]


def _as_data(overlay: "Overlay", change: "Change") -> dict[str, object]:
    return {
        "change": change.action,
        "type": change.kind,
        "path": os.path.join(overlay.path, change.path),
        "source": os.path.join(overlay.source, change.path),
        "mode": f"{change.after.mode & 0o7777:04o}" if change.after else None,
        "target": change.link or None,
        "skipped": change.skipped or None,
    }


def _as_line(overlay: "Overlay", change: "Change") -> str:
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


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        sys.stdout.buffer.write(f"{line}\n".encode(sys.stdout.encoding, "backslashreplace"))


def _count(number: int) -> str:
    return "1 change" if number == 1 else f"{number} changes"


def _some(folder: str, paths: list[str]) -> str:
    return os.path.join(folder, paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def _note_applied(applied: "Applied") -> None:
    from liteshield.changes.remains import find_remains
    from liteshield.changes.source import open_source

    overlay, work, changes = applied
    _note(f"applied {_count(work.changed)} to {overlay.source}")
    _note_skipped(changes)
    for kind, paths in work.omissions.items():
        _note(f"did not carry over {kind} of {_some(overlay.source, paths)}")
    with open_source(overlay.source) as source:
        remains = find_remains(overlay, source, changes)
    _note_leftovers(overlay, remains.leftovers)
    if remains.newer and work.changed:
        newer = _some(overlay.source, remains.newer)
        _note(f"written after the run's changes, so rebuild it if it is built from them: {newer}")


def _note_interruption(overlays: "list[Overlay]") -> None:
    from liteshield.changes.journal import unfinished_phase

    if unfinished_phase(overlays[0].folder):
        _note("an apply was interrupted, so the source may be half changed; run `changes apply` again")


def _note_leftovers(overlay: "Overlay", paths: list[str]) -> None:
    if paths:
        left = _some(overlay.source, paths)
        _note(f"an interrupted apply left what it replaced in {left}; delete that once you miss nothing")


def _note_skipped(changes: "list[Change]") -> None:
    for reason, where in _SKIPPED.items():
        if number := sum(change.skipped == reason and not change.is_touch for change in changes):
            _note(f"skipped {_count(number)} {where}")


def _note(text: str) -> None:
    print(f"liteshield: {printable(text)}", file=sys.stderr)
