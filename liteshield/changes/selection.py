"""The paths that a `changes` command was given, as paths in each overlay."""

import posixpath
from collections.abc import Sequence

from liteshield.changes.source import parents_of
from liteshield.changes.store import Overlay
from liteshield.changes.survey import Change, kind_of
from liteshield.errors import LiteShieldError, quoted
from liteshield.system.paths import moved, normal, within


class Selection:
    def __init__(self, paths: set[str]) -> None:
        self.paths = paths
        """Relative to the source. Each stands for all that is beneath it too, so "" is everything."""
        self._folders = {above for path in paths for above in parents_of(path)}

    def holds(self, path: str) -> bool:
        return "" in self.paths or path in self.paths or not self.paths.isdisjoint(parents_of(path))

    def names_part_of(self, path: str) -> bool:
        """Whether the user has asked for that very path, or for something in it."""
        return path in self.paths or path in self._folders

    def with_new_folders(self, changes: Sequence[Change]) -> list[Change]:
        """The chosen changes, and those that make the folders in which they lie."""
        needed = {
            above for each in changes if each.path in self.paths and each.after for above in parents_of(each.path)
        }
        return [
            each
            for each in changes
            if self.holds(each.path) or (each.path in needed and kind_of(each.before) != "directory")
        ]


def select(given: Sequence[str], overlay: Overlay) -> Selection:
    return Selection({path for text in given for path in _meanings(text, overlay)})


def require_known(given: Sequence[str], overlays: Sequence[Overlay], changes: Sequence[Sequence[Change]]) -> None:
    """A path that no overlay has, before or after the run, is taken for a mistake."""
    unknown = dict.fromkeys(given)
    for overlay, own in zip(overlays, changes, strict=True) if given else ():
        known = {"", *overlay.baseline.stamps, *(each.path for each in own)}
        unknown = {text: None for text in unknown if known.isdisjoint(_meanings(text, overlay))}
    for text in unknown:
        hint = f"give it as `changes list` shows it, or relative to {overlays[0].path}"
        raise LiteShieldError(f"the run's overlays have no path {quoted(text)}", hint)


def _meanings(text: str, overlay: Overlay) -> set[str]:
    """An absolute path is the sandbox's, or else the host's. A relative one starts at the top of the overlay."""
    if not text:
        return set()
    if not text.startswith("/"):
        path = posixpath.normpath(text)
        return {"" if path == "." else path}
    for top in (overlay.path, overlay.source):
        if within(normal(text), top):
            return {moved(normal(text), top, "/")[1:]}
    return set()
