"""The status display on a terminal: a line for each workload, redrawn in place."""

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

_GOOD = ("healthy", "running", "stopped", "exited (0)")
_BUSY = ("waiting", "starting", "stopping")


class _Entry(NamedTuple):
    description: str
    at: float


class Board:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._began = time.monotonic()
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._is_unicode = self._console.encoding.startswith("utf")
        self._spinner = Spinner("dots" if self._is_unicode else "line", style="cyan")
        self._live: Live | None = None

    def show(self, name: str, description: str) -> None:
        # A new mapping, since Rich draws from a thread of its own.
        self._entries = self._entries | {name: _Entry(description, time.monotonic())}
        self._draw()

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        """Takes the display off the screen while something else is printed."""
        self._erase()
        yield
        self._draw()

    def close(self) -> None:
        self._erase()
        if self._entries:
            self._console.print(self._table(list(self._entries)))

    def _draw(self) -> None:
        if self._entries and not self._live:
            self._live = Live(
                console=self._console,
                get_renderable=self._fitting,
                refresh_per_second=10,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start(refresh=True)

    def _erase(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _fitting(self) -> RenderableType:
        """If the terminal is too low for all, those that still need watching come first."""
        entries, room = self._entries, max(self._console.height - 2, 1)
        if len(entries) <= room:
            return self._table(list(entries))
        table = self._table(sorted(entries, key=lambda name: entries[name].description in _GOOD)[: room - 1])
        table.add_row("", Text(f"and {len(entries) - room + 1} more", "dim"))
        return table

    def _table(self, names: list[str]) -> Table:
        table = Table.grid(padding=(0, 1))
        for name in names:
            description, at = self._entries[name]
            mark: RenderableType
            if description in _BUSY:
                mark, style, at = self._spinner, "cyan", time.monotonic()
            elif description in _GOOD:
                mark, style = Text("✓" if self._is_unicode else "+", "green"), "green"
            else:
                mark, style = Text("✗" if self._is_unicode else "!", "red"), "red"
            table.add_row(mark, Text(name), Text(description, style), Text(f"{at - self._began:.1f}s", "dim"))
        return table
