import contextlib
import os
import shutil
from pathlib import Path

from ..module_utils import removal, service
from ..module_utils.layout import COMMAND_LINK, Layout, replace_link
from ..module_utils.step import Result, Step, perform

DOCUMENTATION = """
module: uninstall
short_description: Remove a composition from a host
description: [The folders for data stay with the user who owns them. So does what other compositions use.]
author: The LiteShield project
extends_documentation_fragment: liteshield.fleet.composition
"""


def uninstall(step: Step) -> Result:
    layout = step.layout
    commands = removal.remaining_commands(layout, [release.path for release in layout.releases()])
    offered = removal.offered_command(layout)
    loses_link = offered is not None and offered not in commands
    installed = [path for path in (layout.unit, layout.link) if os.path.lexists(path)]
    files = [*_own_files(layout), *removal.installations_without(layout, commands)]
    files += [COMMAND_LINK] if loses_link and not commands else []
    if not step.check_mode:
        if installed:
            service.remove(layout)
        if loses_link and commands:
            replace_link(COMMAND_LINK, max(commands))
        # Stopping may have written more events.
        for path in {*files, *_own_files(layout)}:
            _remove(path)
        for folder in (layout.state, layout.cache, layout.home, layout.home.parent, layout.installations, layout.root):
            with contextlib.suppress(OSError):
                folder.rmdir()
    return removal.describe_removal([*installed, *files])


def _own_files(layout: Layout) -> list[Path]:
    """By name, because a folder for data may lie beside any of them."""
    events = [path for pattern in ("events.jsonl*", "audit.jsonl*") for path in layout.state.glob(pattern)]
    folders = (layout.home / "releases", layout.sources, layout.drop_ins, layout.cache / "liteshield-images")
    return [path for path in (*folders, Path(f"/run/liteshield-{layout.name}"), *events) if os.path.lexists(path)]


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


if __name__ == "__main__":
    perform(uninstall)
