"""Prints workloads' output, each line behind its workload's name and harmless to a terminal."""

import contextlib
import datetime
import os
import sys
import time
from collections.abc import Callable, Collection, Iterable

import click

from liteshield.cli.compose_target import Target
from liteshield.cli.output import harmless, write_output
from liteshield.compose import logs
from liteshield.compose.state import State
from liteshield.errors import quoted
from liteshield.manager.protocol import Message, unknown_workload

_COLOURS = (36, 33, 32, 35, 34, 96, 93, 92, 95, 94)


class LogPrinter:
    def __init__(
        self, names: Collection[str], timestamps: bool = False, write: Callable[[str], None] = write_output
    ) -> None:
        self._width = max(map(len, names), default=0)
        self._timestamps = timestamps
        self._write = write
        self._colours: dict[str, int] | None = {} if os.isatty(1) and not os.environ.get("NO_COLOR") else None

    def print(self, lines: Iterable[logs.Line]) -> None:
        self._write("".join(f"{self._prefix(line)}{harmless(line.text)}\n" for line in lines))

    def take(self, notice: Message) -> None:
        if notice["kind"] == "output":
            prefix = self._prefix(logs.Line(notice["time"], notice["workload"], notice["stream"], ""))
            self._write("".join(f"{prefix}{harmless(line)}\n" for line in notice["text"].split("\n")))
        elif notice["kind"] == "missed":
            print(f"liteshield: note: {notice['lines']:,} lines came too fast to be shown", file=sys.stderr)

    def _prefix(self, line: logs.Line) -> str:
        # No workload can write the supervisor's mark.
        prefix = f"{line.workload:{self._width}} {'*' if line.stream == 'note' else '|'}"
        if self._colours is not None:
            colour = self._colours.setdefault(line.workload, _COLOURS[len(self._colours) % len(_COLOURS)])
            prefix = f"\x1b[{colour}m{prefix}\x1b[0m"
        if self._timestamps:
            moment = datetime.datetime.fromtimestamp(line.time / 1e9, datetime.UTC)
            prefix += moment.strftime(" %Y-%m-%dT%H:%M:%S.%fZ")
        return prefix + " "


class PlainPrinter(LogPrinter):
    """For a single sandbox."""

    def _prefix(self, line: logs.Line) -> str:
        return ""


def parse_since(text: str) -> int:
    """Nanoseconds since 1970, from a duration before now or a time. One that names no zone is local."""
    from liteshield.policy.values import parse_duration

    could_be_date = text.isdigit() and len(text) >= len("20270131")
    if not could_be_date:
        with contextlib.suppress(ValueError):
            return time.time_ns() - round(parse_duration(text) * 1e9)
    try:
        return round(datetime.datetime.fromisoformat(text).timestamp() * 1e6) * 1000
    except (ValueError, OverflowError):
        message = f"{quoted(text)} is neither a duration, as in 10m, nor a time, as in 2027-01-31T09:00:00Z"
        raise click.BadParameter(message, param_hint="--since") from None


def print_logs(
    target: Target, names: tuple[str, ...], follow: bool, tail: int | None, timestamps: bool, since: int
) -> None:
    if not target.state.check():
        raise target.absent("has no logs")
    known = logs.logged_workloads(target.state.logs)
    for name in names:
        if not any(logs.is_chosen(log, [name]) for log in known):
            raise unknown_workload(name, known)
    chosen = [log for log in known if not names or logs.is_chosen(log, names)]
    print_stored(target.state, chosen, LogPrinter(chosen, timestamps), follow, tail, names, since)


def print_stored(
    state: State,
    chosen: list[str],
    printer: LogPrinter,
    follow: bool,
    tail: int | None,
    only: tuple[str, ...] = (),
    since: int = 0,
) -> None:
    from liteshield.compose.log_reader import read_stored

    connection = state.ask("logs", names=only) if follow else None
    notices = connection.notices() if connection else iter(())
    # What came up to this moment is in the files, and the supervisor sends the rest.
    until = next(notices, {}).get("time")
    read_stored(state.logs, chosen, tail, until, printer.print, since)
    for notice in notices:
        if notice.get("time", since) >= since:
            printer.take(notice)
