"""Applies a run's changes to the sources of its overlays: all of them, or none."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from liteshield.changes.baseline import Stamp
from liteshield.changes.conflicts import judge
from liteshield.changes.source import Source, open_source
from liteshield.changes.store import Overlay, save_baselines
from liteshield.changes.survey import Change, survey
from liteshield.changes.transaction import Transaction
from liteshield.errors import LiteShieldError

_MAX_REPORTED = 20
_ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}


class Applied(NamedTuple):
    overlay: Overlay
    changes: list[Change]
    skipped: list[Change]


def apply_changes(overlays: Sequence[Overlay]) -> list[Applied]:
    with ExitStack() as held:
        work, conflicts = [], []
        for overlay in overlays:
            source = held.enter_context(open_source(overlay.source))
            changes = survey(overlay, source)
            try:
                verdict = judge(changes, overlay, source)
            except OSError as error:
                raise LiteShieldError(
                    f"cannot read {overlay.source}: {error.strerror}", "nothing was changed"
                ) from error
            conflicts += [
                f"conflict: {os.path.join(overlay.source, path)} {cause}" for path, cause in verdict.conflicts
            ]
            work.append((source, Applied(overlay, verdict.pending, [each for each in changes if each.skipped])))
        _refuse(conflicts)
        try:
            _carry_out([(source, applied) for source, applied in work if applied.changes])
        except LiteShieldError:
            with suppress(OSError):
                for source, applied in work:
                    _restamp(source, applied)
                save_baselines(overlays)
            raise
        return [applied for _, applied in work]


def _restamp(source: Source, applied: Applied) -> None:
    """A file that was moved out and back must not be a conflict for the next attempt."""
    for change in applied.changes:
        if change.before and (status := source.look(change.path)) and Stamp.of(status).is_moved(change.before):
            applied.overlay.baseline.stamps[change.path] = Stamp.of(status)


def _refuse(conflicts: list[str]) -> None:
    if conflicts:
        hint = "nothing was changed; run the workload again on the source as it is now"
        last = f" (and {len(conflicts) - _MAX_REPORTED} more)" * (len(conflicts) > _MAX_REPORTED)
        *others, final = conflicts[:_MAX_REPORTED]
        first, *further = [*map(LiteShieldError, others), LiteShieldError(final + last, hint)]
        raise LiteShieldError(first.message, first.hint, further=further)


@contextmanager
def _signals_deferred() -> Iterator[None]:
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _carry_out(work: list[tuple[Source, Applied]]) -> None:
    transactions: list[tuple[str, Transaction]] = []
    folder, transaction = "", None
    with _signals_deferred():
        try:
            for source, applied in work:
                folder, transaction = applied.overlay.source, None
                transaction = Transaction(source, applied.overlay.store, applied.changes)
                transactions.append((folder, transaction))
                transaction.prepare()
            for folder, transaction in transactions:  # noqa: B007
                transaction.commit()
        except OSError as error:
            path = os.path.join(folder, transaction.current) if transaction else folder
            _roll_back(transactions)
            raise LiteShieldError(f"cannot change {path}: {error.strerror}", "nothing was changed") from error
        for _, transaction in transactions:
            transaction.close()


def _roll_back(transactions: list[tuple[str, Transaction]]) -> None:
    for folder, transaction in reversed(transactions):
        try:
            transaction.roll_back()
        except OSError as error:
            hint = f"the files that were replaced are in {os.path.join(folder, transaction.scratch_name)}"
            raise LiteShieldError(f"cannot undo a failed apply to {folder}: {error.strerror}", hint) from error
        transaction.close()
