"""Applies a run's changes to the sources of its overlays: all of them, or none.

The journal is written before each phase, and the sources are flushed after it. An apply that was interrupted while it
staged or undid is undone by the next, which then starts again. One that had come further is finished if it can be.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from liteshield.changes.baseline import Stamp
from liteshield.changes.conflicts import judge
from liteshield.changes.journal import (
    Journal,
    Phase,
    Work,
    advance_journal,
    read_journal,
    remove_journal,
    write_journal,
)
from liteshield.changes.planning import plan_work
from liteshield.changes.selection import require_known, select
from liteshield.changes.source import PathError, Source
from liteshield.changes.staging import stage
from liteshield.changes.store import Overlay, save_baselines
from liteshield.changes.survey import Change, survey
from liteshield.changes.transaction import Transaction
from liteshield.errors import LiteShieldError, failing_as
from liteshield.system import folders

_MAX_REPORTED = 20
_CANNOT_RECORD = "cannot write to the folder of changes"


class Applied(NamedTuple):
    overlay: Overlay
    work: Work
    changes: list[Change]
    """All of the run's, with those that are skipped."""
    chosen: list[Change]
    """Those of them that were asked for."""


def apply_changes(
    overlays: Sequence[Overlay],
    sources: Sequence[Source],
    say: Callable[[str], None],
    before_writing: Callable[[], None],
    paths: tuple[str, ...],
) -> list[Applied]:
    """`say` is told what became of an apply that was interrupted. An image is never changed."""
    with failing_as("cannot read the record of an interrupted apply"):
        journal = read_journal(overlays[0].folder, len(overlays))
    if journal:
        before_writing()
        is_finished = _Applying(overlays, sources, journal).resume()
        say(f"{'finished' if is_finished else 'undid'} an apply that was interrupted")
        journal = journal if is_finished and journal.paths == paths else None
    changes = [[] if each.is_image else survey(each, source) for each, source in zip(overlays, sources, strict=True)]
    require_known(paths, overlays, changes)
    chosen = [select(paths, overlay).with_new_folders(own) for overlay, own in zip(overlays, changes, strict=True)]
    if not journal:
        pending, work = _plan(overlays, sources, chosen)
        journal = Journal(Phase.STAGING, work, paths)
        if any(map(_has_effect, work)):
            before_writing()
            _Applying(overlays, sources, journal).begin(pending, changes)
    return list(map(Applied, overlays, journal.work, changes, chosen))


def _plan(
    overlays: Sequence[Overlay], sources: Sequence[Source], changes: Sequence[list[Change]]
) -> tuple[list[list[Change]], list[Work]]:
    pending, work, conflicts = [], [], []
    for overlay, source, surveyed in zip(overlays, sources, changes, strict=True):
        with failing_as(f"cannot read {overlay.source}", "nothing was changed"):
            verdict = judge(surveyed, overlay, source)
            if not verdict.conflicts:
                pending.append(verdict.pending)
                work.append(plan_work(verdict.pending, overlay, source))
        conflicts += [f"conflict: {os.path.join(overlay.source, path)} {cause}" for path, cause in verdict.conflicts]
    _refuse(conflicts)
    return pending, work


def _has_effect(work: Work) -> bool:
    return bool(work.steps) or any(setting.has_effect for setting in work.settings.values())


def _refuse(conflicts: list[str]) -> None:
    if conflicts:
        hint = "nothing was changed; run the workload again on the source as it is now"
        last = f" (and {len(conflicts) - _MAX_REPORTED} more)" if len(conflicts) > _MAX_REPORTED else ""
        *others, final = conflicts[:_MAX_REPORTED]
        raise LiteShieldError.together([*map(LiteShieldError, others), LiteShieldError(final + last, hint)])


class _Applying:
    """Takes all sources through the phases together."""

    def __init__(self, overlays: Sequence[Overlay], sources: Sequence[Source], journal: Journal) -> None:
        self._overlays, self._sources, self._journal = overlays, sources, journal
        self._folder = overlays[0].folder
        self._transactions = list(map(Transaction, sources, journal.work))

    def begin(self, pending: Sequence[Sequence[Change]], changes: Sequence[Sequence[Change]]) -> None:
        self._write()
        try:
            self._each(Transaction.open_folders)
            for index, overlay in enumerate(self._overlays):
                with _failing_in(overlay):
                    stage(pending[index], changes[index], self._journal.work[index], overlay, self._sources[index])
            self._write()
            self._enter(Phase.SWAPPING)
            self._each(Transaction.swap)
            self._enter(Phase.FINISHING)
        except LiteShieldError as error:
            self._undo()
            raise LiteShieldError(error.message, "nothing was changed") from error
        self._finish()

    def resume(self) -> bool:
        """Returns whether it was finished, and not undone."""
        try:
            self._each(Transaction.open_folders)
            if self._journal.phase is Phase.SWAPPING:
                self._each(Transaction.swap)
                self._enter(Phase.FINISHING)
        except LiteShieldError:
            # Whatever is in the way, the new attempt meets it too, and names it.
            pass
        if self._journal.phase is Phase.FINISHING:
            self._finish()
            return True
        self._undo()
        return False

    def _finish(self) -> None:
        with _unfinished("the changes are made, but what they replaced is still there"):
            self._each(Transaction.finish)
            self._end()

    def _undo(self) -> None:
        kept = []
        with _unfinished("a failed apply is not undone yet"):
            if self._journal.phase is Phase.STAGING:
                self._each(Transaction.discard_spares)
            else:
                self._record(Phase.UNDOING)
                for overlay, transaction in reversed(list(zip(self._overlays, self._transactions, strict=True))):
                    with _failing_in(overlay):
                        kept += [os.path.join(overlay.source, path) for path in transaction.undo()]
            self._each(Transaction.restore_folders)
            self._restamp()
            self._end()
        if kept:
            message = "an apply was undone, except for paths that have been changed again since it reached them"
            raise LiteShieldError(message, f"what they held before is in {', '.join(kept)}")

    def _restamp(self) -> None:
        """A file that was moved out and back, or linked to, must not be a conflict for the next attempt."""
        with failing_as(_CANNOT_RECORD):
            for overlay, source, work in zip(self._overlays, self._sources, self._journal.work, strict=True):
                stamps = overlay.baseline.stamps
                moved = [step.path for step in work.steps] if self._journal.phase is Phase.UNDOING else []
                for path in stamps.keys() & {*moved, *work.settings}:
                    if (status := source.look(path)) and Stamp.of(status).is_moved(stamps[path]):
                        stamps[path] = Stamp.of(status)
            save_baselines(self._overlays)

    def _each(self, action: Callable[[Transaction], None]) -> None:
        for overlay, transaction in zip(self._overlays, self._transactions, strict=True):
            with _failing_in(overlay):
                action(transaction)

    def _enter(self, phase: Phase) -> None:
        self._flush()
        self._record(phase)

    def _write(self) -> None:
        with failing_as(_CANNOT_RECORD):
            write_journal(self._folder, self._journal)

    def _record(self, phase: Phase) -> None:
        with failing_as(_CANNOT_RECORD):
            self._journal = advance_journal(self._folder, self._journal, phase)
            os.fsync(self._folder)

    def _end(self) -> None:
        self._flush()
        with failing_as(_CANNOT_RECORD):
            remove_journal(self._folder, self._journal)
            os.fsync(self._folder)

    def _flush(self) -> None:
        for overlay, source in zip(self._overlays, self._sources, strict=True):
            with _failing_in(overlay):
                folders.sync(source.root)


@contextmanager
def _failing_in(overlay: Overlay) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = os.path.join(overlay.source, error.filename) if isinstance(error, PathError) else overlay.source
        raise LiteShieldError(f"cannot change {path}: {error.strerror}") from error


@contextmanager
def _unfinished(state: str) -> Iterator[None]:
    try:
        yield
    except LiteShieldError as error:
        raise LiteShieldError(error.message, f"{state}; remove the cause, and run `changes apply` again") from error
