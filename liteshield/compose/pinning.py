"""Keeps a workload from choosing what the next launch mounts or reads as a secret.

A workload can put a link in the place of anything in its writable mounts, and then have itself restarted. So a source
that is reached through such a folder is resolved once, and the launcher follows no link to get there.
"""

import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from liteshield.compiler.plan import Plan
from liteshield.errors import LiteShieldError, Origin


def pin_sources(plans: Mapping[str, Plan], state: Path) -> dict[str, Plan]:
    """Raises `LiteShieldError` for a link that a workload may have left in an earlier run."""
    writers = {
        Path(os.path.realpath(mount.data)): name
        for name, plan in plans.items()
        for mount in plan.mounts
        if mount.writes_host and not mount.audited
    }
    # Whoever may write there leaves nothing to protect.
    writers.pop(Path("/"), None)
    if not writers:
        return dict(plans)
    names_on_the_way = functools.cache(_names_on_the_way)

    def is_exposed(source: str, origin: Origin | None) -> bool:
        exposed = {
            name: writers[folder] for name in names_on_the_way(source) for folder in name.parents if folder in writers
        }
        for name, writer in exposed.items():
            if os.path.islink(name):
                message = f"{name} is a link in a folder that {writer} can write, so it is not followed"
                hint = f"remove it if {writer} made it; otherwise name the place that it leads to"
                raise LiteShieldError(message, hint, origin)
        return bool(exposed)

    def pinned(plan: Plan) -> Plan:
        sources = {source for source, origin in _sources(plan) if is_exposed(source, origin)}
        return replace(plan, pins=tuple((source, os.path.realpath(source)) for source in sorted(sources)))

    # It is hidden in those mounts, which keeps the folders above it from being renamed.
    is_exposed(str(state), None)
    return {name: pinned(plan) for name, plan in plans.items()}


def _sources(plan: Plan) -> Iterator[tuple[str, Origin]]:
    sourced = ("host", "overlay", "image", "ext2", "plugin")
    yield from ((mount.data, mount.origin) for mount in plan.mounts if mount.type in sourced and mount.data)
    yield from ((plugin.program, plugin.origin) for plugin in plan.plugins)
    yield from ((secret.source, secret.origin) for secret in plan.secrets if secret.kind == "file")


def _names_on_the_way(source: str) -> list[Path]:
    """Each name that is looked up to get there, beneath the real path of its folder."""
    names: list[Path] = []
    paths = [Path(source)]
    for path in paths:
        for step in (*reversed(path.parents), path):
            name = Path(os.path.realpath(step.parent), step.name)
            if name not in names:
                names.append(name)
                if os.path.islink(name):
                    paths.append(name.parent / name.readlink())
    return names
