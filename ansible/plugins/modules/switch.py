import os
from pathlib import Path

from ..module_utils.layout import COMMAND_LINK, Layout, replace_file, replace_link
from ..module_utils.step import Result, Step, perform, run

DOCUMENTATION = """
module: switch
short_description: Make a release the current one
description: [It installs the unit of the release. A change means that the service must restart.]
author: The LiteShield project
extends_documentation_fragment: liteshield.fleet.composition
options:
  release: {description: The number of the release. With 0 the service is removed., type: int, required: true}
"""


def switch(step: Step) -> Result:
    layout = step.layout
    release = layout.release(step.params["release"]) if step.params["release"] else None
    installed = layout.unit.read_bytes() if layout.unit.exists() else b""
    unit = (release.path / "unit").read_bytes() if release else b""
    # An interrupted run may have switched to a release without starting it.
    changed = release != layout.current() or installed != unit or bool(release and not release.healthy)
    if changed and not step.check_mode:
        if release:
            replace_link(layout.link, release.path.relative_to(layout.home))
            replace_file(layout.unit, unit)
            _offer(layout, layout.command(release))
        else:
            layout.link.unlink(missing_ok=True)
            layout.unit.unlink(missing_ok=True)
        run("systemctl", "daemon-reload", failure="systemd does not reload its units")
        # A failed release must not use up the next one's starts.
        run("systemctl", "reset-failed", layout.service)
    diff = {"before": installed.decode(errors="replace"), "after": unit.decode()}
    return {"changed": changed, "diff": diff | dict.fromkeys(("before_header", "after_header"), str(layout.unit))}


def _offer(layout: Layout, command: Path) -> None:
    """Puts the command on the path, unless somebody else's is there."""
    ours = COMMAND_LINK.is_symlink() and COMMAND_LINK.readlink().is_relative_to(layout.installations)
    if ours or (COMMAND_LINK.parent.is_dir() and not os.path.lexists(COMMAND_LINK)):
        replace_link(COMMAND_LINK, command)


if __name__ == "__main__":
    perform(switch, release={"type": "int", "required": True})
