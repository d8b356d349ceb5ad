"""Follows a path's symbolic links under any root, as the kernel would, and remembers those on the way.

It goes by names, so it suits only a caller that reports on a path. One that opens it needs descriptors.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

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


def follow(path: str, target_of: Callable[[str], str | None], follows_last: bool = True) -> Route:
    """`target_of` is given paths with no link before their last name, and returns None for one that is no link."""
    names = _names(path)
    current = "/"
    detours: list[Detour] = []
    left = []
    while names:
        name = names.pop()
        if name == "..":
            left.append(current)
            current = os.path.dirname(current)
            continue
        current = f"{current.rstrip('/')}/{name}"
        if not (names or follows_last or path.endswith(("/", "/."))) or len(detours) == _MOST_LINKS:
            continue
        if target := target_of(current):
            detours.append(Detour(current, os.path.normpath("/".join([current, *reversed(names)]))))
            names += _names(target)
            current = "/" if target.startswith("/") else os.path.dirname(current)
    return Route(current, tuple(detours), tuple(left))


def target_on_host(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _names(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]
