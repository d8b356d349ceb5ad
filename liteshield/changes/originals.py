"""Finds the ACL of the file that a new one was probably copied from.

A program that cannot see ACLs copies the mode alone, which turns the mask into the group's rights. `mv` does so for a
folder of the source. A wrong guess here can only narrow a mode, and that is said.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from liteshield.changes import acl, attributes
from liteshield.changes.acl import Acl
from liteshield.changes.baseline import Baseline
from liteshield.changes.source import Source
from liteshield.changes.survey import Change, kind_of

_Likeness = tuple[int, int | str]
"""A mode, with a modification time or a last name."""


class Originals:
    """A copy has the mode of its original. It also has its time, or the name of one that was deleted."""

    def __init__(self, changes: Sequence[Change], baseline: Baseline, source: Source) -> None:
        self._source = source
        self._paths: defaultdict[_Likeness, list[str]] = defaultdict(list)
        self._acls: dict[_Likeness, set[bytes]] = {}
        for path, stamp in baseline.stamps.items():
            if kind_of(stamp) == "file":
                self._paths[stamp.mode, stamp.modified].append(path)
        for change in changes:
            if change.before and not change.after:
                self._paths[change.before.mode, os.path.basename(change.path)].append(change.path)
                if change.kind == "directory" and (status := source.look(change.path)):
                    self._paths[change.before.mode, status.st_mtime_ns].append(change.path)

    def with_acl(self, change: Change) -> Change:
        """The change as it would be if the copy had been given the ACL too."""
        assert change.status
        if change.before or change.link or acl.ACCESS in change.attributes:
            return change
        mode, name = change.status.st_mode, os.path.basename(change.path)
        if not (found := self._acls_of((mode, change.status.st_mtime_ns)) | self._acls_of((mode, name))):
            return change
        strictest = min(found, key=lambda stored: (Acl.of(0, stored).plain_mode.bit_count(), stored))
        return change._replace(attributes={**change.attributes, acl.ACCESS: strictest})

    def _acls_of(self, likeness: _Likeness) -> set[bytes]:
        if likeness not in self._acls:
            self._acls[likeness] = found = set()
            for path in self._paths.get(likeness, ()):
                with (
                    suppress(FileNotFoundError, NotADirectoryError, PermissionError),
                    self._source.pinned(path) as pinned,
                ):
                    if stored := attributes.read(pinned).get(acl.ACCESS):
                        found.add(stored)
        return self._acls[likeness]
