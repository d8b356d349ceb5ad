"""Shows on standard error that an image is being fetched, and how far its unpacking is."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from liteshield.cli.output import note
from liteshield.errors import printable

if TYPE_CHECKING:
    from liteshield.images.mounting import Progress
    from liteshield.images.unpack import Step

_MAX_NAME = 30


class _Meter:
    """One line that is rewritten on a terminal. Elsewhere, a line for each layer and each quarter."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._shown: object = None
        self._is_open = False

    def show(self, source: str, step: "Step | None") -> None:
        if step is None:
            note(f"fetching {source}")
            return
        percent = 100 * step.done // step.total if step.total else 100
        is_small = step.total < 1 << 24
        quarter = 0 if is_small else percent // 25
        state = source, step.layer, percent if self._on_terminal else quarter
        if state == self._shown:
            return
        self._shown = state
        name = printable(os.path.basename(source))[:_MAX_NAME]
        text = f"liteshield: unpacking {name}: layer {step.layer} of {step.layers}, {percent}%"
        self._is_open = self._on_terminal
        print(f"\r{text}" if self._is_open else text, end="" if self._is_open else "\n", file=sys.stderr, flush=True)
        if percent == 100:
            self.close()

    def close(self) -> None:
        if self._is_open:
            print(file=sys.stderr, flush=True)
        self._is_open = False


@contextmanager
def showing_progress(is_quiet: bool = False) -> "Iterator[Progress | None]":
    if is_quiet or not sys.stderr:
        yield None
        return
    meter = _Meter()
    try:
        yield meter.show
    finally:
        meter.close()
