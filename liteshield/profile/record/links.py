"""Follows a path as the kernel did, and remembers the symbolic links that a sandbox will need on the way."""

import os
from collections.abc import Callable
from typing import NamedTuple

from liteshield.profile.record.places import parent

_MOST_LINKS = 40


class Detour(NamedTuple):
    """`path` leads through `link`, whose own path holds no link."""

    link: str
    path: str


class Route(NamedTuple):
    path: str
    detours: tuple[Detour, ...]
    left: tuple[str, ...]
    """The folders that `..` climbed out of, which must exist too."""


def follow(path: str, follows_last: bool, is_opaque: Callable[[str], bool]) -> Route:
    """Names that no longer exist are taken as they are, and so are opaque ones."""
    names = _names(path)
    current = "/"
    detours: list[Detour] = []
    left = []
    while names:
        name = names.pop()
        if name == "..":
            left.append(current)
            current = parent(current)
            continue
        current = f"{current.rstrip('/')}/{name}"
        if not (names or follows_last or path.endswith(("/", "/."))) or len(detours) == _MOST_LINKS:
            continue
        try:
            target = os.readlink(current)
        except OSError:
            continue
        if not is_opaque(current):
            detours.append(Detour(current, os.path.normpath("/".join([current, *reversed(names)]))))
            names += _names(target)
            current = "/" if target.startswith("/") else parent(current)
    return Route(current, tuple(detours), tuple(left))


def _names(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]
