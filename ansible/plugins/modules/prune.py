import shutil
from pathlib import Path

from ..module_utils.layout import COMMAND_LINK, Layout, Release
from ..module_utils.step import Result, Step, perform

DOCUMENTATION = """
module: prune
short_description: Remove old releases
description: [It keeps the current release and the newest healthy ones with the installations that they use.]
author: The LiteShield project
extends_documentation_fragment: liteshield.fleet.composition
options:
  keep: {description: How many releases stay., type: int, required: true}
  pending: {description: Whether check mode is to count a release that it did not store., type: bool, required: true}
"""


def prune(step: Step) -> Result:
    layout, current = step.layout, step.layout.current()
    healthy = [release for release in reversed(layout.releases()) if release.healthy and release != current]
    candidates = [current, *healthy] if current else healthy
    kept = candidates[: step.params["keep"] - step.params["pending"]]
    old = [release.path for release in layout.releases() if release not in kept]
    # Which installation a pending release uses is not known here.
    unused = [] if step.params["pending"] else _unused_installations(layout, old)
    if not step.check_mode:
        for path in old + unused:
            _remove(path)
    removed = "".join(f"removed: {path}\n" for path in old + unused)
    return {"changed": bool(removed), "diff": {"prepared": removed}}


def _unused_installations(layout: Layout, leaving: list[Path]) -> list[Path]:
    """All compositions under one root share the installations."""
    releases = [Release(path) for path in layout.root.glob("compositions/*/releases/[0-9]*") if path not in leaving]
    commands = {layout.command(release) for release in releases}
    if COMMAND_LINK.is_symlink():
        commands.add(COMMAND_LINK.readlink())
    return sorted(path for path in layout.installations.glob("*") if path / "bin/liteshield" not in commands)


def _remove(path: Path) -> None:
    """A folder that is half gone must not pass for a release or an installation."""
    doomed = path.with_name(".removed")
    shutil.rmtree(doomed, ignore_errors=True)
    if path.exists():
        shutil.rmtree(path.rename(doomed))


if __name__ == "__main__":
    perform(prune, keep={"type": "int", "required": True}, pending={"type": "bool", "required": True})
