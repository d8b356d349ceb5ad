"""Lets a workload keep running across releases that do not change it.

A path in a release holds the release's number, so `compose reload` would take every workload that mounts one for
changed. Each file, folder or secret that a workload uses is therefore copied to a place of its own, which later
releases name again for as long as the contents are the same. What runs is the composition with those paths.

A place has a random name, because a digest would let anyone who sees a path test guesses at a secret.
"""

from __future__ import annotations

import json
import os
import posixpath
import re
import secrets
import shutil
from pathlib import Path

from .comparison import contents
from .layout import COMPOSITION, PINNED, PINS, Layout, Release
from .step import Result

_PATH_KEYS = ("source", "program", "file", "ca")
# They change with any workload, so a mount of all the files leaves them out.
_OWN_FILES = {posixpath.basename(COMPOSITION), posixpath.basename(PINNED)}


def pin(layout: Layout, release: Release, resolved: Result, copies: Path) -> None:
    """Writes the staged release's pinned composition. `resolved` is from `compose config`. Copies go to `copies`."""
    places = _Places(layout, release, copies)
    deployed = release.record()["deployed"]
    workloads = {name: _pinned(deployed[name], resolved["workloads"][name], places) for name in deployed}
    (release.path / PINNED).unlink(missing_ok=True)
    (release.path / PINNED).write_text(_as_yaml(resolved | {"workloads": workloads}))
    (release.path / PINS).write_text(json.dumps(places.pins, indent=1, sort_keys=True))


class _Places:
    def __init__(self, layout: Layout, release: Release, copies: Path) -> None:
        self.pins: dict[str, str] = {}
        self._root = release.path.resolve()
        self._store = layout.sources
        self._copies = copies
        current = layout.current()
        self._earlier = current.pins() if current and current.record()["user"] == release.record()["user"] else {}

    def moves(self, entries: list[Result]) -> dict[str, str]:
        """The new path of each that the entries name in the release. Those inside another stay inside it."""
        named = {Path(entry[key]) for entry in entries for key in _PATH_KEYS if entry.get(key)}
        paths = {path for path in named if path.is_relative_to(self._root) and os.path.lexists(path)}
        # A link may lead anywhere in the release, so such a workload uses the release itself.
        if self._root in paths or any(os.path.realpath(path) != str(path) for path in paths):
            return {}
        outermost = {path: min(paths & {path, *path.parents}) for path in paths}
        return {str(path): str(self._place(outer) / path.relative_to(outer)) for path, outer in outermost.items()}

    def _place(self, path: Path) -> Path:
        relative = str(path.relative_to(self._root))
        if relative not in self.pins:
            earlier = self._earlier.get(relative)
            is_same = earlier and contents(self._store / earlier / path.name) == contents(path, self._left_out(path))
            self.pins[relative] = earlier if earlier and is_same else self._copy(path)
        return self._store / self.pins[relative] / path.name

    def _copy(self, path: Path) -> str:
        place = self._copies / secrets.token_hex(8)
        place.mkdir(0o700, parents=True)
        if path.is_dir():
            shutil.copytree(path, place / path.name, symlinks=True, ignore=lambda at, _: self._left_out(Path(at)))
        else:
            shutil.copy2(path, place / path.name)
        return place.name

    def _left_out(self, folder: Path) -> set[str]:
        return _OWN_FILES if folder == (self._root / COMPOSITION).parent else set()


def _pinned(workload: Result, resolved: Result, places: _Places) -> Result:
    """States again, with the new paths, each entry that uses the release. That overrides an extended file's."""
    mounts, wanted = resolved.get("filesystem", []), resolved.get("secrets", {})
    rules = resolved.get("network", {}).get("http", [])
    moves = places.moves([*mounts, *wanted.values(), *rules])

    def moved(entry: Result) -> Result:
        return entry | {key: moves[entry[key]] for key in _PATH_KEYS if entry.get(key) in moves}

    pinned = dict(workload)
    if new := {mount["path"]: moved(mount) for mount in mounts if moved(mount) != mount}:
        own = {posixpath.normpath("/" + mount["path"].lstrip("/")): mount for mount in workload.get("filesystem", ())}
        pinned["filesystem"] = list((own | new).values())
    if new := {name: moved(secret) for name, secret in wanted.items() if moved(secret) != secret}:
        pinned["secrets"] = workload.get("secrets", {}) | new
    if any(moved(rule) != rule for rule in rules):
        pinned["network"] = workload.get("network", {}) | {"http": [moved(rule) for rule in rules]}
        pinned["replace"] = sorted({*workload.get("replace", ()), "network.http"})
    return pinned


def _as_yaml(data: Result) -> str:
    """JSON with YAML's escapes, which have no surrogate pairs. The host's Python may have no YAML library."""
    text = json.dumps(data, indent=1, ensure_ascii=False)
    return re.sub(r"[^\n -~]", lambda found: f"\\U{ord(found[0]):08X}", text) + "\n"
