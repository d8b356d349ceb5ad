"""Finds the policies and compositions in a folder, among whatever other YAML and JSON a repository holds."""

import os
from collections.abc import Iterable, Iterator

from liteshield.errors import LiteShieldError
from liteshield.lint.recognition import looks_like_policy
from liteshield.system.paths import within

_SUFFIXES = (".yaml", ".yml", ".json")
_FOREIGN_FOLDERS = (".git", ".hg", ".svn", "node_modules")
# A virtual environment and a cache are known by these files, whatever they are called.
_FOREIGN_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")


def find_policies(paths: Iterable[str]) -> list[str]:
    """A path that is no folder is taken as it is. Raises `LiteShieldError` for a folder that holds no policy."""
    found: dict[str, str] = {}
    for path in paths:
        files = list(_walk(path)) if os.path.isdir(path) else [path]
        if not files:
            raise LiteShieldError(
                f"{path} holds no policy", "a policy is a .yaml, .yml or .json file with `version: 1`"
            )
        for file in files:
            found.setdefault(os.path.abspath(file), file)
    return list(found.values())


def _walk(top: str) -> Iterator[str]:
    """A link to a folder comes last, and is followed unless that folder has been searched or holds `top`."""

    def fail(error: OSError) -> None:
        raise LiteShieldError(f"cannot list {error.filename}: {error.strerror}", "name the folders that hold policies")

    starts, searched, real_top = [top], set(), os.path.realpath(top)
    for start in starts:
        for folder, folders, names in os.walk(start, onerror=fail):
            real = os.path.realpath(folder)
            if real in searched or (folder != top and (_is_foreign(folder, names) or within(real_top, real))):
                folders.clear()
                continue
            searched.add(real)
            folders.sort()
            starts += filter(os.path.islink, (os.path.join(folder, name) for name in folders))
            for name in sorted(names):
                path = os.path.join(folder, name).removeprefix("./")
                if name.lower().endswith(_SUFFIXES) and os.path.isfile(path) and looks_like_policy(path):
                    yield path


def _is_foreign(folder: str, names: list[str]) -> bool:
    return os.path.basename(folder) in _FOREIGN_FOLDERS or any(mark in names for mark in _FOREIGN_MARKS)
