"""The `changes` commands. Whatever they print of a workload's names and files is escaped."""

import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from liteshield.errors import LiteShieldError, printable

if TYPE_CHECKING:
    from liteshield.changes.store import Overlay
    from liteshield.changes.survey import Change

app = typer.Typer(name="changes", help="Show or keep what a run wrote to its overlays.", rich_markup_mode=None)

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
    from liteshield.changes.survey import survey

    found: list[tuple[Overlay, Change]] = []
    with open_changes(directory) as overlays:
        for overlay in overlays:
            with open_source(overlay.source) as source:
                found += [(overlay, change) for change in survey(overlay, source)]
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
    from liteshield.changes.survey import survey

    with open_changes(directory) as overlays:
        for overlay in overlays:
            with open_source(overlay.source) as source:
                changes = survey(overlay, source)
                for change in (change for change in changes if not change.skipped):
                    label = change.path if len(overlays) == 1 else os.path.join(overlay.path, change.path)[1:]
                    try:
                        lines = list(patch_lines(change, overlay, source, label))
                    except OSError as error:
                        raise LiteShieldError(f"cannot compare {change.path}: {error.strerror}") from error
                    _print_lines("\t".join(map(printable, line.split("\t"))) for line in lines)
            _note_skipped([change for change in changes if change.skipped])


@app.command()
def apply(directory: _Directory) -> None:
    """Make the changes in the source, except those in .git.

    If one of the paths has also changed in the source since the run began, nothing is changed.
    """
    from liteshield.changes.apply import apply_changes
    from liteshield.changes.store import open_changes

    with open_changes(directory, exclusive=True) as overlays:
        for applied in apply_changes(overlays):
            _note(f"applied {_count(len(applied.changes))} to {applied.overlay.source}")
            _note_skipped(applied.skipped)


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

    line = f"{change.action:<9}{shown(os.path.join(overlay.path, change.path))}" + "/" * (change.kind == "directory")
    if change.link:
        line += f" -> {shown(change.link)}"
    elif change.before and change.after and 0 < change.before.mode ^ change.after.mode <= 0o7777:
        line += f"  (mode {change.before.mode & 0o7777:o} to {change.after.mode & 0o7777:o})"
    return line + (f"  (apply skips it: {change.skipped})" if change.skipped else "")


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        sys.stdout.buffer.write(f"{line}\n".encode(sys.stdout.encoding, "backslashreplace"))


def _count(number: int) -> str:
    return f"{number} change" + "s" * (number != 1)


def _note_skipped(skipped: "list[Change]") -> None:
    for reason, where in ((".git", "in .git"), ("special file", "to FIFOs and sockets")):
        if number := sum(change.skipped == reason for change in skipped):
            _note(f"skipped {_count(number)} {where}")


def _note(text: str) -> None:
    print(f"liteshield: {printable(text)}", file=sys.stderr)
