"""Relations between absolute, normal paths, as text. Nothing here looks at a file."""

import posixpath
from collections.abc import Iterator


def normal(path: str) -> str:
    """A relative path starts at the root, and `..` never climbs above that."""
    return posixpath.normpath("/" + path.lstrip("/"))


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def ancestors(path: str) -> Iterator[str]:
    """The nearest first."""
    while path != "/":
        path = parent(path)
        yield path


def lineage(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    yield path
    yield from ancestors(path)


def within(path: str, folder: str) -> bool:
    """A folder is within itself."""
    return folder in (path, "/") or path.startswith(folder + "/")


def moved(path: str, folder: str, to: str) -> str:
    """`path`, which is within `folder`, with `to` in the folder's place."""
    return (to.rstrip("/") + path[len(folder.rstrip("/")) :]).rstrip("/") or "/"
