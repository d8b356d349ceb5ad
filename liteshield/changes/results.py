"""What `Changes` returns. The workload chose the names in it, so escape them before they reach a terminal."""

from typing import Literal, NamedTuple

Kind = Literal["file", "directory", "link", "special", "nothing"]
"""A FIFO or a socket is special. No entry has the last."""


class Entry(NamedTuple):
    """A path that the run added, modified or deleted."""

    change: Literal["added", "modified", "deleted"]
    type: Kind
    path: str
    """As the sandbox named it."""
    source: str
    """The same on the host."""
    mode: int | None
    """Its permissions, unless it was deleted."""
    old_mode: int | None
    """Its earlier permissions, if it had others and is still of the same type."""
    target: str | None
    """Where it leads, if it is a link."""
    skipped: str | None
    """Why `apply` leaves it out."""
    ignored: str | None
    """If the source's Git ignores it, the outermost path that it ignores: this one, or a folder with a final slash."""
    is_git_data: bool
    """Whether it is part of a repository's objects, refs, logs or index, from which `fetch` takes the commits."""
    unlisted: int
    """Under `list(sums_up=True)`, the number of paths in this new, ignored folder, which have no entries."""


class AppliedOverlay(NamedTuple):
    source: str
    changed: int
    """The number of paths that were added, modified or deleted there."""


class FetchedRef(NamedTuple):
    repository: str
    """The source's Git folder."""
    name: str
    """In the sandbox, such as refs/heads/main or HEAD."""
    ref: str
    """In the source, such as refs/liteshield/main."""
    object: str
    """The ID of the commit or tag."""
    previous: str | None
    """What `ref` held before, from an earlier fetch."""
