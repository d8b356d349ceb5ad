from ..module_utils import removal
from ..module_utils.step import Result, Step, perform

DOCUMENTATION = """
module: prune
short_description: Remove old releases
description: [It keeps the current release and the newest healthy ones with all that they use.]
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
    # What a pending release uses is not known here.
    if not step.params["pending"]:
        commands = removal.remaining_commands(layout, old)
        if offered := removal.offered_command(layout):
            commands.add(offered)
        old += removal.installations_without(layout, commands) + removal.unused_sources(layout, kept)
    if not step.check_mode:
        for path in old:
            removal.remove_folder(path)
    return removal.describe_removal(old)


if __name__ == "__main__":
    perform(prune, keep={"type": "int", "required": True}, pending={"type": "bool", "required": True})
