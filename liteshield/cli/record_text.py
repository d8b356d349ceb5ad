"""What `profile record` says on standard error."""

import contextlib
import os
import sys

from liteshield.errors import printable
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.recorder import Progress

_ERASE_LINE = "\x1b[K"
_LOG_SECONDS = 5


class ProgressLine:
    """On a terminal, one line that is redrawn. Elsewhere, a line now and then when there is news."""

    def __init__(self, attached: bool) -> None:
        self._attached = attached
        self._redraws = os.isatty(2) and os.environ.get("TERM") != "dumb"
        self._last: Progress | None = None

    def show(self, progress: Progress) -> None:
        last = self._last
        if last is None:
            _say(f"liteshield: recording with {progress.tracer}; exercise the workload, then press Ctrl-C\n")
        elif progress.interrupted and not last.interrupted and not self._attached:
            self.clear()
            _say("liteshield: waiting for the workload to end; Ctrl-C again kills it and keeps the recording\n")
        elif self._redraws:
            line = f"liteshield: {progress.seconds:.0f} s, {_counts(progress)}"
            # The cursor returns to the margin, where the workload's own output overwrites this.
            _say(f"{_ERASE_LINE}{line[: (os.get_terminal_size(2).columns or 80) - 1]}\r")
        elif progress.seconds - last.seconds >= _LOG_SECONDS and _counts(progress) != _counts(last):
            _say(f"liteshield: so far {_counts(progress)}\n")
        else:
            return
        self._last = progress

    def clear(self) -> None:
        if self._redraws and self._last:
            _say(f"\r{_ERASE_LINE}")

    def conclude(self, summary: Progress, output: str | None) -> None:
        _say(printable(f"liteshield: recorded {_counts(summary)}" + (f" into {output}" if output else "")) + "\n")


def print_notes(notes: Notes) -> None:
    for message, hint in notes:
        _say(f"liteshield: warning: {printable(message)}\n" + (f"  hint: {printable(hint)}\n" if hint else ""))
    for message, hint in notes.remarks:
        _say(f"liteshield: note: {printable(message)}\n" + (f"  hint: {printable(hint)}\n" if hint else ""))


def _counts(progress: Progress) -> str:
    counts = {"syscall": progress.syscalls, "path": progress.paths, "endpoint": progress.endpoints}
    if progress.lost:
        counts["lost event"] = progress.lost
    return ", ".join(f"1 {noun}" if count == 1 else f"{count} {noun}s" for noun, count in counts.items())


def _say(text: str) -> None:
    # A terminal that was closed must not cost the recording.
    with contextlib.suppress(OSError):
        os.write(2, text.encode(sys.getfilesystemencoding(), "backslashreplace"))
