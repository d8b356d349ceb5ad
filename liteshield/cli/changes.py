"""The `changes` commands. A confined child does their work, and whatever it reports is escaped here."""

from typing import Any

import click

from liteshield.cli.options import Format, Group, format_option
from liteshield.cli.output import harmless, note, print_json, write_output

app = Group("changes", help="Show or keep what a run wrote to its overlays.")

_directory_argument = click.argument("directory", metavar="DIR", help="The folder that `run --changes` wrote.")


@app.command("list")
@_directory_argument
@format_option
def list_changes(directory: str, output_format: Format) -> None:
    """List the paths that were added, modified and deleted."""
    from liteshield.changes.confined import work_on_changes
    from liteshield.cli.changes_text import report_data, report_list

    found: list[object] = []

    def gather(report: Any) -> None:
        if report[0] == "data":
            found.extend(report[1])
        else:
            _show(report)

    if output_format is Format.JSON:
        work_on_changes(directory, report_data, gather)
        print_json(found)
    else:
        work_on_changes(directory, report_list, _show)


@app.command()
@_directory_argument
def diff(directory: str) -> None:
    """Show how the files differ from the source's, as a unified diff."""
    from liteshield.changes.confined import work_on_changes
    from liteshield.cli.changes_text import report_diff

    work_on_changes(directory, report_diff, _show)


@app.command()
@_directory_argument
def apply(directory: str) -> None:
    """Make the changes in the source, except those in .git.

    If one of the paths has also changed in the source since the run began, nothing is changed. An apply that
    was interrupted is first finished or undone.
    """
    from liteshield.changes.confined import work_on_changes
    from liteshield.cli.changes_text import apply_and_report

    work_on_changes(directory, apply_and_report, _show, applies=True)


def _show(report: Any) -> None:
    kind, content = report
    if kind == "note":
        note(str(content))
    else:
        write_output("".join(f"{harmless(str(line))}\n" for line in content))
