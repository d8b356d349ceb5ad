"""Finds what the workload left directly in a folder that is too broad to mount, such as /tmp or a home directory.

Such names cannot be folded into their folder as others are, since each that outlasts the run needs a mount of its own.

No mount can keep a link, or a name with a date, a process ID or a random part. Nor can one keep a database's journal,
which comes and goes, and which in a tmpfs would lose commits when the replay is killed.
"""

import os
import re
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from liteshield.profile.record.guards import is_guard
from liteshield.profile.record.host_layout import HostLayout, is_volatile
from liteshield.system.host_facts import own_kind
from liteshield.system.paths import parent

_FEWEST_BEFORE_PRUNING = 4096
_RANDOM = re.compile(r"tmp\w{6}|(?=[a-z]*[A-Z0-9])(?=[A-Z]*[a-z0-9])[A-Za-z0-9]{6}")
_DATED = re.compile(r"\d{4}-\d\d-\d\d|\d{8}")
_JOURNAL = re.compile(r"(.+)[-.](?:wal|journal)", re.DOTALL)


@dataclass
class Leftovers:
    """Those of one folder."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """Those of the files that the workload renames another onto, or makes anew."""
    unmountable: list[str] = field(default_factory=list)
    """Links, journals that come and go, and what the next run will give another name."""
    has_temporaries: bool = False


class LooseNames:
    def __init__(self, layout: HostLayout) -> None:
        self._layout = layout
        self._names: set[str] = set()
        self._replaced: set[str] = set()
        self._private: set[str] = set()
        self._with_temporaries: set[str] = set()
        self._most = _FEWEST_BEFORE_PRUNING

    def __contains__(self, path: str) -> bool:
        return path in self._names

    def touch(self, path: str, replaces: bool = False, is_private: bool = False) -> None:
        """`is_private` says that it was made as mkstemp and mkdtemp make theirs."""
        if not self._layout.is_broad(parent(path)) or self._layout.is_broad(path):
            return
        self._names.add(path)
        if replaces:
            self._replaced.add(path)
        if is_private:
            self._private.add(path)
        if len(self._names) > self._most:
            self._prune()

    def left_in(self, folder: str, command: Sequence[str], tasks: Collection[int]) -> Leftovers:
        """For when the workload has ended. `tasks` are the IDs that its processes had."""
        left = Leftovers(has_temporaries=folder in self._with_temporaries)
        for path in sorted(path for path in self._names if parent(path) == folder):
            is_stated = any(os.path.basename(path) in word for word in command)
            kind = own_kind(path)
            if not self._is_data(path, kind, is_stated):
                left.has_temporaries = True
                left.unmountable += [path] if _is_journal(path) else []
                continue
            if kind == stat.S_IFLNK or (not is_stated and self._varies(path, tasks)):
                left.unmountable.append(path)
            if kind == stat.S_IFDIR:
                left.folders.append(path)
            elif kind == stat.S_IFREG:
                left.files.append(path)
                left.replaced += [path] if path in self._replaced else []
        return left

    def _is_data(self, path: str, kind: int, is_stated: bool) -> bool:
        if is_volatile(path) or is_guard(path):
            return False
        if kind == stat.S_IFDIR and parent(path) in self._layout.tmpfs and not is_stated:
            # Runtimes leave empty folders in /tmp, which a replay must not depend on.
            inside = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
            return any(own_kind(each) == stat.S_IFREG for each in inside)
        return kind in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK)

    def _varies(self, path: str, tasks: Collection[int]) -> bool:
        name = os.path.basename(path)
        has_process_id = any(int(number) in tasks for number in re.findall(r"\d+", name))
        return has_process_id or bool(_DATED.search(name) or (path in self._private and _RANDOM.search(name)))

    def _prune(self) -> None:
        gone = {path for path in self._names if not os.path.lexists(path) and not _is_journal(path)}
        self._with_temporaries.update(map(parent, gone))
        for paths in (self._names, self._replaced, self._private):
            paths -= gone
        self._most = max(_FEWEST_BEFORE_PRUNING, 2 * len(self._names))


def _is_journal(path: str) -> bool:
    """A database removes its journal at an orderly end. After any other, the journal holds a part of the data."""
    match = _JOURNAL.fullmatch(path)
    return bool(match and not is_volatile(path) and own_kind(match[1]) == stat.S_IFREG)
