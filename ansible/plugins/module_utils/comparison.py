"""Says how a new release differs from the current one, in the form of Ansible's diffs."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path

from .layout import COMPOSITION, Release
from .step import run

_SHOWN = (COMPOSITION, "unit")
_EFFECTS = {"widen": "+ widens ", "narrow": "- narrows"}


def contents(path: Path, left_out: Collection[str] = ()) -> dict[str, object]:
    """Equal for two files or folders that hold the same, apart from the files `left_out`."""
    found = {".": _fingerprint(path)} if os.path.lexists(path) else {}
    for folder, folders, files in os.walk(path):
        for name in folders + files:
            found[os.path.relpath(Path(folder, name), path)] = _fingerprint(Path(folder, name))
    return {name: fingerprint for name, fingerprint in found.items() if name not in left_out}


def _fingerprint(path: Path) -> object:
    if path.is_symlink():
        return os.readlink(path)
    if not path.is_file():
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest(), path.stat().st_mode & 0o100


def compare(old: Release | None, new: Release) -> list[dict[str, str]]:
    """Empty if they are the same. Of the secrets and the user's files, it shows only the names."""
    before, after = contents(old.path, ["healthy"]) if old else {}, contents(new.path)
    differing = sorted(name for name in before | after if name != "." and before.get(name) != after.get(name))
    diffs = [
        {
            "before_header": name,
            "after_header": name,
            "before": (old.path / name).read_text("utf-8", "replace") if old and name in before else "",
            "after": (new.path / name).read_text("utf-8"),
        }
        for name in _SHOWN
        if name in differing
    ]
    verbs = {(False, True): "added", (True, False): "removed", (True, True): "changed"}
    others = [f"{verbs[name in before, name in after]}: {name!r}\n" for name in differing if name not in _SHOWN]
    return [*diffs, {"prepared": "".join(others)}] if others else diffs


def compare_grants(command: Path, old: Release, new: Release) -> list[dict[str, str]]:
    """What `profile diff` finds wider or narrower. Its other changes may quote the user's files, and are left out."""
    words = ("profile", "diff", "--format=json", f"--old-root={old.path}", old.path / COMPOSITION, COMPOSITION)
    try:
        changes = json.loads(run(command, *words, cwd=new.path).stdout)["changes"]
    except ValueError:
        return [{"prepared": "what it permits cannot be compared with the current release\n"}]
    lines = [
        f"{_EFFECTS[change['effect']]} {change.get('workload', 'composition')}: {change['key']}: {change['what']!r}\n"
        for change in changes
        if change["effect"] in _EFFECTS
    ]
    return [{"prepared": "".join(lines).replace(f"{new.path.resolve()}/", "")}] if lines else []
