"""Removes what no release uses."""

from __future__ import annotations

import shutil
from pathlib import Path

from .layout import COMMAND_LINK, Layout, Release


def remaining_commands(layout: Layout, leaving: list[Path]) -> set[Path]:
    """Those of all other releases under the root, whose compositions share the installations."""
    paths = layout.root.glob("compositions/*/releases/[0-9]*")
    return {layout.command(Release(path)) for path in paths if path not in leaving}


def installations_without(layout: Layout, commands: set[Path]) -> list[Path]:
    return sorted(path for path in layout.installations.glob("*") if path / "bin/liteshield" not in commands)


def offered_command(layout: Layout) -> Path | None:
    """What the link on the path leads to, if that is one of the root's installations."""
    is_ours = COMMAND_LINK.is_symlink() and COMMAND_LINK.readlink().is_relative_to(layout.installations)
    return COMMAND_LINK.readlink() if is_ours else None


def unused_sources(layout: Layout, kept: list[Release]) -> list[Path]:
    used = {place for release in kept for place in release.pins().values()}
    return sorted(path for path in layout.sources.glob("*") if path.name not in used)


def remove_folder(path: Path) -> None:
    """A folder that is half gone must not pass for a release or an installation."""
    doomed = path.with_name(".removed")
    shutil.rmtree(doomed, ignore_errors=True)
    if path.exists():
        shutil.rmtree(path.rename(doomed))


def describe_removal(paths: list[Path]) -> dict[str, object]:
    """As a module's result."""
    return {"changed": bool(paths), "diff": {"prepared": "".join(f"removed: {path}\n" for path in paths)}}
