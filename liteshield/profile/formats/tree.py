"""Applies a profile's restrictions to the mounts of a draft, and to those that it inherits from base."""

import functools
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from liteshield.errors import Origin
from liteshield.policy.loader import load_policy
from liteshield.profile.formats.draft import Draft, normal_path
from liteshield.system.paths import within


@functools.cache
def _base() -> dict[str, dict[str, Any]]:
    return {path: mount.model_dump() for path, (mount, _) in load_policy("base").filesystem.items()}


def all_mounts(draft: Draft) -> dict[str, dict[str, Any]]:
    return _base() | draft.mounts


def covering(draft: Draft, path: str) -> Mapping[str, Any]:
    """The mount that shows `path`, or an empty mapping."""
    folders = map(str, (PurePosixPath(path), *PurePosixPath(path).parents))
    return next((mount for folder in folders if (mount := draft.mounts.get(folder) or _base().get(folder))), {})


def is_writable(mount: Mapping[str, Any]) -> bool:
    return mount.get("mode") == "rw" or mount.get("type") in ("tmpfs", "dev")


def grant(draft: Draft, path: str, writable: bool, origin: Origin, optional: bool = False) -> None:
    """Shows the host's `path` at the same place."""
    path = normal_path(path)
    shown = covering(draft, path)
    if path == "/":
        draft.notes.add("narrower", "the host's root is not mounted; add the folders that the program needs", origin)
    elif any(within(path, folder) for folder in ("/proc", "/sys", "/dev")) or shown.get("type") == "view":
        draft.notes.add("narrower", "the sandbox has its own, or none, of", origin, [path])
    elif path in _base() and shown["type"] == "tmpfs":
        draft.notes.add("narrower", "private to the sandbox, not the host's", origin, [path])
    elif shown.get("type") != "host" or (writable and not is_writable(shown)):
        draft.mount(path, "host", origin, source=path, mode="rw" if writable else "ro", optional=optional)


def hide(draft: Draft, path: str, origin: Origin) -> None:
    path = normal_path(path)
    inner = [other for other in all_mounts(draft) if within(other, path) and other != path]
    for other in inner:
        draft.mounts.pop(other, None)
    # A mount of base can only be replaced, and would otherwise show through the cover above it.
    for other in (path, *inner):
        if covering(draft, other).get("type", "hidden") != "hidden":
            draft.mount(other, "hidden", origin)


def make_read_only(draft: Draft, path: str, origin: Origin) -> None:
    """Leaves the mounts inside `path` as they are."""
    path = normal_path(path)
    shown = covering(draft, path)
    if shown.get("type") == "host" and is_writable(shown):
        source = str(PurePosixPath(shown["source"], PurePosixPath(path).relative_to(shown["path"])))
        if path == shown["path"]:
            draft.mounts[path] = {**shown, "mode": "ro"}
        else:
            # It is not optional: were it missing, the workload could create it.
            draft.mount(path, "host", origin, source=source, mode="ro")
    elif is_writable(shown):
        draft.notes.add("wider", "writable, though private to the sandbox", origin, [path])
