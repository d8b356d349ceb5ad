"""A folder of changes, for programs and for the `changes` commands. Confined children do the reading and writing."""

import builtins
import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from liteshield.changes.confined import work_on_changes, work_on_overlays
from liteshield.changes.ignored import surroundings_of
from liteshield.changes.reports import apply_and_report, report_diff, report_list
from liteshield.changes.results import AppliedOverlay, Entry, FetchedRef
from liteshield.changes.store import Overlay, open_changes, require_own

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
"""Each is absolute, as the sandbox or the host names it, or starts at an overlay's top."""
EVERYTHING = "."
"""The default. An empty list, as when a review has approved nothing, selects nothing."""


class Changes:
    """The folder of `run --changes`. All methods but `apply` also work while the run lasts, and see it as it is then.

    `on_note` is told what the commands print on standard error, such as what `apply` did not carry over. Without it,
    those sentences collect in `notes`. Failures raise `LiteShieldError`.
    """

    def __init__(self, directory: Path, on_note: Callable[[str], None] | None = None) -> None:
        self.directory = os.fspath(directory)
        self.notes: builtins.list[str] = []
        self._on_note = on_note or self.notes.append

    def list(self, paths: Paths = EVERYTHING, *, sums_up: bool = False) -> builtins.list[Entry]:
        """Every change, also those that Git ignores. Parents come first.

        With `sums_up`, a new folder that Git ignores is one entry, which is much quicker for a large one.
        """
        entries: builtins.list[Entry] = []
        with open_changes(self.directory) as overlays:
            self._note_if_live(overlays)
            surroundings = [*map(surroundings_of, overlays)]
            work = partial(report_list, paths=_texts(paths), surroundings=surroundings, sums_up=sums_up)
            work_on_overlays(overlays, work, self._taking(lambda items: entries.extend(map(Entry._make, items))))
        return entries

    def diff(self, paths: Paths = EVERYTHING, *, with_ignored: bool = False) -> bytes:
        """A unified diff in Git's form, against the source as it is now. Nothing in it is escaped."""
        lines: builtins.list[str] = []
        self.stream_diff(lines.extend, paths, with_ignored=with_ignored)
        return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")

    def stream_diff(
        self, on_lines: Callable[[builtins.list[str]], None], paths: Paths = EVERYTHING, *, with_ignored: bool = False
    ) -> None:
        """The same, a few lines at a time and without their ends. Bytes that are not UTF-8 are surrogates."""
        with open_changes(self.directory) as overlays:
            self._note_if_live(overlays)
            surroundings = [] if with_ignored else [*map(surroundings_of, overlays)]
            work = partial(report_diff, paths=_texts(paths), surroundings=surroundings)
            work_on_overlays(overlays, work, self._taking(lambda items: on_lines([*map(str, items)])))

    def apply(self, paths: Paths = EVERYTHING) -> builtins.list[AppliedOverlay]:
        """Makes the changes in the sources, or after a conflict none of them. It includes what Git ignores."""
        applied: builtins.list[AppliedOverlay] = []
        take = self._taking(lambda items: applied.extend(map(AppliedOverlay._make, items)))
        work_on_changes(self.directory, partial(apply_and_report, paths=_texts(paths)), take, applies=True)
        return applied

    def fetch(self, into: str = "") -> builtins.list[FetchedRef]:
        """Brings the run's branches and tags to refs/liteshield/, or to refs/liteshield/`into`/."""
        from liteshield.changes.fetch import fetch_commits

        with open_changes(self.directory) as overlays:
            require_own(overlays[0].folder, self.directory, "fetch them as that user")
            self._note_if_live(overlays)
            return fetch_commits(overlays, into, self._on_note)

    def _note_if_live(self, overlays: Iterable[Overlay]) -> None:
        if any(overlay.is_live for overlay in overlays):
            self._on_note("the run has not ended, so it may change more")

    def _taking(self, on_items: Callable[[Any], None]) -> Callable[[Any], None]:
        def take(report: Any) -> None:
            kind, items = report
            if kind == "notes":
                for text in items:
                    self._on_note(str(text))
            else:
                on_items(items)

        return take


def _texts(paths: Paths) -> tuple[str, ...]:
    return (os.fspath(paths),) if isinstance(paths, str | os.PathLike) else tuple(os.fspath(each) for each in paths)
