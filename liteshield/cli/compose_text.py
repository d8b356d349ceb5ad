"""Shows the states of workloads: live on a terminal, as plain lines elsewhere, and as the table of `ps`."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from liteshield.cli.output import harmless, write_output
from liteshield.errors import printable
from liteshield.manager.client import Connection
from liteshield.manager.protocol import Message, WorkloadError

if TYPE_CHECKING:
    from liteshield.cli.compose_live import Board

_COLUMNS = ("NAME", "STATE", "HEALTH", "PID", "RESTARTS", "CPU", "MEMORY", "DENIALS", "PORTS")


def describe(status: Message) -> str:
    if status["state"] == "running":
        return "running" if status["health"] == "none" else str(status["health"])
    if status["state"] in ("exited", "restarting"):
        return "stopped" if status["stopped"] else f"{status['state']} ({_ending(status)})"
    return str(status["state"])


def _ending(status: Message) -> str:
    code = f"exit {status['exit_code']}" if status["state"] == "restarting" else str(status["exit_code"])
    causes = [code, status["reason"], *status["limits"]]
    return ", ".join(cause for cause in dict.fromkeys(causes) if cause != "exit")


class Progress:
    """After `conclude` it prints plain lines everywhere, since output follows."""

    def __init__(self) -> None:
        self._shown: dict[str, str] = {}
        self._board: Board | None = None
        if os.isatty(2) and os.environ.get("TERM") != "dumb":
            from liteshield.cli import compose_live

            self._board = compose_live.Board()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._board:
            self._board.close()
            self._board = None

    def know(self, status: Message) -> None:
        self._shown[status["name"]] = describe(status)

    def update(self, status: Message) -> None:
        name, description = status["name"], describe(status)
        if self._shown.get(name) != description:
            self._shown[name] = description
            if self._board:
                self._board.show(name, description)
            elif description != "waiting":
                self.say(f"{name}: {description}")

    def say(self, text: str) -> None:
        with self._board.lifted() if self._board else contextlib.nullcontext():
            print(printable(text), file=sys.stderr, flush=True)

    def write_output(self, text: str) -> None:
        with self._board.lifted() if self._board else contextlib.nullcontext():
            write_output(text)

    def conclude(self, text: str) -> None:
        self.__exit__()
        self.say(text)


def follow_change(connection: Connection) -> bool:
    """Shows what the supervisor does until it has answered. Returns whether it reported any action."""
    has_acted = False
    with showing_evidence(), Progress() as progress:
        for notice in connection.notices():
            if notice["kind"] == "known":
                progress.know(notice["status"])
            elif notice["kind"] == "status":
                progress.update(notice["status"])
            elif notice["kind"] == "action":
                has_acted = True
                progress.say(f"{notice['workload']}: {notice['text']}")
    return has_acted


@contextlib.contextmanager
def showing_evidence() -> Iterator[None]:
    """Prints a failed workload's last lines, ahead of the error."""
    try:
        yield
    except WorkloadError as error:
        for title, lines in error.evidence.items():
            if lines:
                print(f"{title}:", *(f"  {harmless(line)}" for line in lines), sep="\n", file=sys.stderr)
        raise


def print_table(statuses: list[Message]) -> None:
    rows = [_COLUMNS, *map(_row, statuses)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _row(status: Message) -> tuple[str, ...]:
    runs = status["pid"] is not None
    met = f" (met {', '.join(status['limits_reached'])})" if status["limits_reached"] else ""
    return (
        status["name"],
        f"running{met}" if status["state"] == "running" else describe(status),
        "-" if status["health"] == "none" else status["health"],
        str(status["pid"]) if runs else "-",
        str(status["restarts"]),
        f"{status['cpu_seconds']:.2f}s" if runs else "-",
        f"{status['memory_bytes'] / (1 << 20):.1f}M" if runs else "-",
        str(status["denials"]),
        " ".join(status["ports"]),
    )
