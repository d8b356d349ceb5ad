"""Tells which changes the source's Git would ignore, so that `list` and `diff` can sum those up.

Only the source's rules count. If the workload's .gitignore did, it could keep any file out of a review.
"""

import fnmatch
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from liteshield.changes.repository import Repository
from liteshield.changes.source import Source, parent_of
from liteshield.changes.store import Overlay
from liteshield.changes.survey import Change
from liteshield.errors import LiteShieldError
from liteshield.policy.patterns import ANY_DEPTH, Pattern, Progress, parse_pattern
from liteshield.system.paths import lineage

_RULES = ".gitignore"
_LONGEST_FILE = 1 << 20


class Surroundings(NamedTuple):
    """What the repository that holds a source says about it."""

    patterns: tuple[Pattern, ...] = ()
    """Those from outside the source."""
    tracked: frozenset[str] | None = None
    """With the folders above them. None if that is not known."""


def surroundings_of(overlay: Overlay) -> Surroundings:
    """This runs Git, so it comes before the confined child. Without an answer, less is summed up."""
    top = next((folder for folder in lineage(overlay.source) if os.path.lexists(f"{folder}/.git")), None)
    if top is None or overlay.is_image:
        return Surroundings()
    repository = Repository(os.path.join(top, ".git"))
    try:
        listing = repository.git(f"--work-tree={top}", "ls-files", "-z", folder=overlay.source)
        outer = _outer_patterns(repository, top, overlay.source)
    except LiteShieldError:
        return Surroundings()
    tracked = set(os.fsdecode(listing).split("\0"))
    level = tracked
    while level := {parent_of(path) for path in level} - tracked:
        tracked |= level
    return Surroundings(outer, frozenset(tracked))


def _outer_patterns(repository: Repository, top: str, source: str) -> tuple[Pattern, ...]:
    """The user's, the repository's, and those of the folders from its top down to the source."""
    usual = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
    users = repository.text("config", "--type=path", f"--default={usual}", "core.excludesFile")
    own = repository.text("rev-parse", "--git-path", "info/exclude")
    progress, folder = Progress((*_patterns_at(users), *_patterns_at(own))), top
    for name in os.path.relpath(source, top).split("/") if source != top else ():
        progress = Progress((*progress.patterns, *_patterns_at(f"{folder}/{_RULES}"))).inside(name)
        folder = f"{folder}/{name}"
    return progress.patterns


def _patterns_at(path: str) -> list[Pattern]:
    with suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(path, "rb") as file:
                return list(_parse(file.read(_LONGEST_FILE + 1)))
    return []


def _parse(content: bytes) -> Iterator[Pattern]:
    """A line that cannot be read ignores nothing. If it is an exception, it might apply to any name."""
    if len(content) > _LONGEST_FILE:
        content = b"!*"
    for line in os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")).replace("\r\n", "\n").split("\n"):
        try:
            yield parse_pattern(line)
        except ValueError:
            if line.startswith("!"):
                yield parse_pattern("!*")


def _any_of(names: Iterable[str]) -> re.Pattern[str]:
    """Each name is a group. Like Git it compares bytes, so it is for text from `_bytewise`."""
    return re.compile("|".join(f"({fnmatch.translate(_bytewise(name))})" for name in names) or "(?!)")


def _bytewise(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode("latin-1")


class _Rules:
    """The patterns of one folder, compiled. `Progress` would try hundreds in turn for each of 100,000 files."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        steps = [(each, each.names[each.names[0] == ANY_DEPTH :]) for each in reversed(progress.patterns)]
        self._for_folders = [(each, names[0]) for each, names in steps if len(names) == 1]
        self._for_files = [(each, name) for each, name in self._for_folders if not each.is_for_folders]
        self._folders = _any_of(name for _, name in self._for_folders)
        self._files = _any_of(name for _, name in self._for_files)
        self._leading_on = _any_of(names[0] for _, names in steps if len(names) > 1)
        self._holds_at_any_depth = all(each.names[0] == ANY_DEPTH for each in progress.patterns)

    def ignores(self, name: str, is_folder: bool) -> bool:
        expression, patterns = (self._folders, self._for_folders) if is_folder else (self._files, self._for_files)
        found = expression.match(_bytewise(name))
        return bool(found and found.lastindex and not patterns[found.lastindex - 1][0].is_negated)

    def stay_inside(self, name: str) -> bool:
        return self._holds_at_any_depth and not self._leading_on.match(_bytewise(name))


class _Folder(NamedTuple):
    rules: _Rules
    ignored: str | None
    """The outermost folder that is ignored, if this one or one above it is."""
    is_nested: bool
    """Whether it belongs to a repository inside the source, of which nothing here says what it tracks."""


class Ignored:
    def __init__(self, overlay: Overlay, source: Source, surroundings: Surroundings) -> None:
        self._stamps, self._source, self._tracked = overlay.baseline.stamps, source, surroundings.tracked
        self._compiled: dict[Progress, _Rules] = {}
        top = self._rules(Progress((*surroundings.patterns, *self._patterns_in(""))))
        self._folders = {"": _Folder(top, None, is_nested=False)}

    def outermost(self, change: Change) -> str | None:
        """The path that a pattern matches: the change's own or a folder's above it, which then ends with a slash."""
        above, _, name = change.path.rpartition("/")
        folder = self._folder(above)
        if self._tracked is not None and change.path in self._tracked:
            return None
        if change.before and (self._tracked is None or folder.is_nested):
            return None
        if folder.ignored:
            return f"{folder.ignored}/"
        is_folder = change.kind == "directory"
        if not folder.rules.ignores(name, is_folder):
            return None
        return f"{change.path}/" if is_folder else change.path

    def _folder(self, path: str) -> _Folder:
        if path not in self._folders:
            self._folders[path] = self._enter(self._folder(parent_of(path)), path)
        return self._folders[path]

    def _enter(self, above: _Folder, path: str) -> _Folder:
        name, is_top = os.path.basename(path), f"{path}/.git" in self._stamps
        if above.ignored or above.rules.ignores(name, is_folder=True):
            return _Folder(above.rules, above.ignored or path, above.is_nested or is_top)
        own = self._patterns_in(path)
        if not own and not is_top and above.rules.stay_inside(name):
            return above
        inherited = () if is_top else above.rules.progress.inside(name).patterns
        return _Folder(self._rules(Progress((*inherited, *own))), None, above.is_nested or is_top)

    def _rules(self, progress: Progress) -> _Rules:
        if progress not in self._compiled:
            self._compiled[progress] = _Rules(progress)
        return self._compiled[progress]

    def _patterns_in(self, folder: str) -> list[Pattern]:
        """Not from a file that has been changed since the run began, which `apply` may have done."""
        path = os.path.join(folder, _RULES)
        if (stamp := self._stamps.get(path)) is None:
            return []
        with suppress(OSError), self._source.open(path) as file:
            if stamp == stamp.of(os.fstat(file.fileno())):
                return list(_parse(file.read(_LONGEST_FILE + 1)))
        return [parse_pattern("!*")]
