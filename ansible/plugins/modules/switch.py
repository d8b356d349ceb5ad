import os
from pathlib import Path

from ..module_utils import service
from ..module_utils.layout import COMMAND_LINK, PINNED, Layout, Release, replace_file, replace_link
from ..module_utils.removal import offered_command
from ..module_utils.step import Result, Step, perform, run

DOCUMENTATION = """
module: switch
short_description: Make a release the one that runs
description: [Under the same unit it replaces only the workloads that changed. Otherwise it restarts the service.]
author: The LiteShield project
extends_documentation_fragment: liteshield.fleet.composition
options:
  release: {description: The number of the release. With 0 the service is removed., type: int, required: true}
"""


def switch(step: Step) -> Result:
    """`denials` in the result are those of each workload before the change."""
    layout = step.layout
    release = layout.release(step.params["release"]) if step.params["release"] else None
    installed = layout.unit.read_bytes() if layout.unit.exists() else b""
    unit = (release.path / "unit").read_bytes() if release else b""
    # An interrupted run may have switched to a release without starting it.
    is_new = release != layout.current() or installed != unit or bool(release and not release.healthy)
    is_active, is_enabled = service.is_active(layout), service.show(layout, "UnitFileState") == "enabled"
    diff = {"before": installed.decode(errors="replace"), "after": unit.decode()}
    result = {
        "changed": is_new or bool(release and not (is_active and is_enabled)),
        "switched": is_new,
        "denials": {},
        "diff": diff | dict.fromkeys(("before_header", "after_header"), str(layout.unit)),
    }
    if step.check_mode:
        return result
    if not release:
        service.remove(layout)
        return result
    if is_new and is_active and installed == unit and (release.path / PINNED).exists():
        result["denials"] = _update(layout, release)
    elif is_new:
        _restart(layout, release, unit)
    elif not is_active:
        service.start(layout)
    if not is_enabled:
        run("systemctl", "enable", layout.service, failure=f"cannot enable {layout.service}")
    return result


def _update(layout: Layout, release: Release) -> dict[str, int]:
    before = service.workloads(layout)
    replace_link(layout.link, release.path.relative_to(layout.home))
    # A release that has been healthy is being rolled back to, and its migration is not to meet a newer one's data.
    _compose(layout, "reload", *(["--skip-jobs"] if release.healthy else []))
    # A reload leaves alone a workload that is down or unhealthy, unless it has changed.
    if (failing := _not_ready(before)) and (still := failing & _not_ready(service.workloads(layout))):
        _compose(layout, "restart", *sorted(still))
    return dict(service.totals(before, "denials"))


def _not_ready(rows: list[Result]) -> set[str]:
    return {service.workload_of(row) for row in rows if not row["ready"]}


def _compose(layout: Layout, *words: str) -> None:
    """Not through systemd, because the cause of a failure would be lost among the workloads' lines in the journal."""
    release = layout.running()
    command = (layout.command(release), "compose", "--file", layout.link / PINNED, "--name", layout.name)
    run(*command, *words, failure=f"release {release.number} did not start")


def _restart(layout: Layout, release: Release, unit: bytes) -> None:
    """Stops first, so that an active service always runs under the unit that is installed."""
    service.stop(layout)
    replace_link(layout.link, release.path.relative_to(layout.home))
    replace_file(layout.unit, unit)
    _offer(layout, layout.command(release))
    service.reload_units()
    service.start(layout)


def _offer(layout: Layout, command: Path) -> None:
    """Puts the command on the path, unless somebody else's is there."""
    if offered_command(layout) or (COMMAND_LINK.parent.is_dir() and not os.path.lexists(COMMAND_LINK)):
        replace_link(COMMAND_LINK, command)


if __name__ == "__main__":
    perform(switch, release={"type": "int", "required": True})
