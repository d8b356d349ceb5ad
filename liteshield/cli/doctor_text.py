"""Prints the results of `doctor` for a terminal."""

from collections.abc import Sequence

from rich.text import Text

from liteshield.cli.terminal import grid, show, text
from liteshield.doctor.check import Check
from liteshield.errors import printable

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def print_checks(checks: Sequence[Check]) -> None:
    rows = [(text(check.status, _STYLES[check.status]), text(check.name), _detail(check)) for check in checks]
    failed = sum(check.status == "failed" for check in checks)
    verdict = f"{failed} of {len(checks)} checks failed." if failed else "This host is ready."
    show([grid(rows), "", text(verdict, "bold")])
    # Outside the table, which would break a command over several lines.
    for check in checks:
        if check.status == "failed" and check.fix:
            print(printable(f"  fix for {check.name}: {check.fix}"))


def _detail(check: Check) -> Text:
    if check.status == "failed":
        return text(check.detail)
    if not check.fix:
        return text(check.detail, "dim")
    return Text("\n").join([text(check.detail), text(f"fix: {check.fix}", "bold")])
