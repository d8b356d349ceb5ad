"""Prints workloads' output, each line behind its workload's name and harmless to a terminal."""

import datetime
import itertools
import os
import sys
from collections.abc import Callable, Collection, Iterable

from liteshield.cli.compose_target import Target
from liteshield.compose import logs
from liteshield.errors import LiteShieldError, printable
from liteshield.manager.protocol import Message, unknown_workload

_COLOURS = (36, 33, 32, 35, 34, 96, 93, 92, 95, 94)
_BATCH = 1000


def harmless(line: str) -> str:
    return "\t".join(map(printable, line.split("\t")))


def write_output(text: str) -> None:
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
    sys.stdout.buffer.flush()


class LogPrinter:
    def __init__(
        self, names: Collection[str], timestamps: bool = False, write: Callable[[str], None] = write_output
    ) -> None:
        self._width = max(map(len, names), default=0)
        self._timestamps = timestamps
        self._write = write
        self._colours: dict[str, int] | None = {} if os.isatty(1) and not os.environ.get("NO_COLOR") else None

    def print(self, lines: Iterable[logs.Line]) -> None:
        formatted = (self._prefix(line) + harmless(line.text) + "\n" for line in lines)
        while batch := "".join(itertools.islice(formatted, _BATCH)):
            self._write(batch)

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


def print_logs(target: Target, names: list[str], follow: bool, tail: int | None, timestamps: bool) -> None:
    if not target.state.check():
        raise LiteShieldError(f"{target.name} has no logs", "start it with `liteshield compose up -d`")
    known = logs.logged_workloads(target.state.logs)
    for name in names:
        if name not in known:
            raise unknown_workload(name, known)
    chosen = list(dict.fromkeys(names)) or known
    printer = LogPrinter(chosen, timestamps)
    connection = target.state.ask("logs", names=names) if follow else None
    notices = connection.notices() if connection else iter(())
    # What came up to this moment is in the files, and the supervisor sends the rest.
    until = next(notices, {}).get("time")
    stored = logs.read_logs(target.state.logs, chosen, tail)
    printer.print(stored if until is None else itertools.takewhile(lambda line: line.time < until, stored))
    for notice in notices:
        printer.take(notice)
