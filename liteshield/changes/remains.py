"""Finds what a source holds after `apply` that its user should know of."""

import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from liteshield.changes.baseline import Stamp
from liteshield.changes.source import Source
from liteshield.changes.store import Overlay
from liteshield.changes.survey import SPARE_PREFIX, Change, is_in_git, kind_of
from liteshield.system import folders


class Remains(NamedTuple):
    leftovers: list[str]
    """Spare names that no journal accounts for. They may hold the only copy of a file, so they are never deleted."""
    newer: list[str]
    """Files that the host wrote after the run had changed one, and which a build tool therefore takes as up to date."""


def leftovers_at_top(source: Source) -> list[str]:
    """The first release kept no journal, and had one scratch folder there."""
    return sorted(name for name in os.listdir(source.root) if name.startswith(SPARE_PREFIX))


def find_remains(overlay: Overlay, source: Source, changes: Sequence[Change]) -> Remains:
    own = {change.path for change in changes}
    touched = {change.before.inode for change in changes if change.is_touch and change.before}
    written = [
        each.after.modified for each in changes if each.after and kind_of(each.after) == "file" and not each.skipped
    ]
    remains, first = Remains([], []), min(written, default=None)
    for path, status in folders.walk(source.root):
        if SPARE_PREFIX in path:
            if SPARE_PREFIX not in os.path.dirname(path):
                remains.leftovers.append(path)
        elif first is not None and stat.S_ISREG(status.st_mode) and status.st_mtime_ns > first and path not in own:
            earlier = overlay.baseline.stamps.get(path)
            is_as_it_was = status.st_ino in touched or (earlier and Stamp.of(status).is_moved(earlier))
            if not is_as_it_was and not is_in_git(path):
                remains.newer.append(path)
    return remains
