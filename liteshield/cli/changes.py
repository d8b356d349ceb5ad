"""The `changes` commands. A confined child does their work, and whatever it reports is escaped here."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import click

from liteshield.cli.options import Format, Group, format_option
from liteshield.cli.output import harmless, note, print_json, write_output
from liteshield.errors import printable

if TYPE_CHECKING:
    from liteshield.changes import Changes, Entry, FetchedRef

app = Group("changes", help="Show or keep what a run wrote to its overlays.")

_directory_argument = click.argument("directory", metavar="DIR", help="The folder that `run --changes` wrote.")
_paths_argument = click.argument(
    "paths", metavar="[PATH]...", nargs=-1, help="Only these, as the sandbox named them or from the overlay's top."
)
_all_option = click.option("--all", "shows_all", is_flag=True, help="Do not sum up what Git ignores.")


@app.command("list")
@_directory_argument
@_paths_argument
@_all_option
@format_option
def list_changes(directory: str, paths: tuple[str, ...], shows_all: bool, output_format: Format) -> None:
    """List the paths that were added, modified and deleted."""
    entries = _changes(directory).list(paths or ".", sums_up=output_format is Format.TEXT and not shows_all)
    if output_format is Format.JSON:
        print_json([_as_data(entry) for entry in entries])
    else:
        _write_lines(map(_as_line, entries) if shows_all else _summed_up(entries, bool(paths)))


@app.command()
@_directory_argument
@_paths_argument
@_all_option
def diff(directory: str, paths: tuple[str, ...], shows_all: bool) -> None:
    """Show how the files differ from the source's, as a unified diff."""
    _changes(directory).stream_diff(_write_lines, paths or ".", with_ignored=shows_all)


@app.command()
@_directory_argument
@_paths_argument
@click.option("--all", is_flag=True, expose_value=False, help="Include what Git ignores, which apply always does.")
def apply(directory: str, paths: tuple[str, ...]) -> None:
    """Make the changes in the source, except those in .git.

    If one of the paths has also changed in the source since the run began, nothing is changed. An apply that
    was interrupted is first finished or undone.
    """
    _changes(directory).apply(paths or ".")


@app.command()
@_directory_argument
@click.option("--into", metavar="NAME", default="", help="Put the refs under refs/liteshield/NAME/.")
@format_option
def fetch(directory: str, into: str, output_format: Format) -> None:
    """Bring the run's commits into the source's repository.

    Each new or moved branch becomes refs/liteshield/BRANCH. Nothing of the workload's runs, and Git checks each object.
    """
    fetched = _changes(directory).fetch(into)
    if output_format is Format.JSON:
        print_json([each._asdict() for each in fetched])
    elif fetched:
        _write_lines(_fetched_lines(fetched))
    else:
        note("the run has no branch, tag or commit that the source lacks")


def _changes(directory: str) -> "Changes":
    from liteshield.changes import Changes

    return Changes(directory, note)


def _write_lines(lines: Iterable[str]) -> None:
    write_output("".join(f"{harmless(line)}\n" for line in lines))


def _as_data(entry: "Entry") -> dict[str, object]:
    return {
        "change": entry.change,
        "type": entry.type,
        "path": entry.path,
        "source": entry.source,
        "mode": None if entry.mode is None else f"{entry.mode:04o}",
        "target": entry.target,
        "skipped": entry.skipped,
    }


def _shown(text: str) -> str:
    return printable(text.replace("\\", "\\\\"))


def _as_line(entry: "Entry") -> str:
    line = f"{entry.change:<9}{_shown(entry.path)}"
    if entry.type == "directory":
        line += "/"
    if entry.target:
        line += f" -> {_shown(entry.target)}"
    elif entry.old_mode is not None:
        line += f"  (mode {entry.old_mode:o} to {entry.mode:o})"
    return line + (f"  (apply skips it: {entry.skipped})" if entry.skipped else "")


def _summed_up(entries: Sequence["Entry"], shows_git_data: bool) -> Iterator[str]:
    from liteshield.changes.reports import counted_changes, ignored_summary

    others = [entry for entry in entries if not entry.ignored]
    listed = [entry for entry in others if shows_git_data or not entry.is_git_data]
    yield from map(_as_line, listed)
    if summary := ignored_summary(entries):
        yield f"and      {_shown(summary)}  (--all lists them, and apply takes them)"
    if number := len(others) - len(listed):
        yield f"and      {counted_changes(number)} to Git's own data  (`changes fetch` brings the commits)"


def _fetched_lines(fetched: Sequence["FetchedRef"]) -> Iterator[str]:
    has_several = len({each.repository for each in fetched}) > 1
    for each in fetched:
        line = f"{each.object[:12]} {_shown(each.ref.removeprefix('refs/'))}"
        if has_several:
            line += f" in {_shown(each.repository)}"
        if each.previous is None:
            yield f"new      {line}"
        elif each.previous == each.object:
            yield f"same     {line}"
        else:
            yield f"moved    {line}  (from {each.previous[:12]})"
