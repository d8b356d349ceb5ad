import json
import time

from ..module_utils.layout import DeploymentError, Layout
from ..module_utils.step import Result, Step, perform, run

DOCUMENTATION = """
module: health
short_description: See that the current release is healthy
description: [It marks a healthy release as one to roll back to. A failure shows the journal.]
author: The LiteShield project
extends_documentation_fragment: liteshield.fleet.composition
options:
  settle: {description: For how many seconds nothing may restart., type: int, required: true}
  start_error: {description: What went wrong when the service was started., type: str, required: true}
"""

_JOURNAL_LINES = 40


def health(step: Step) -> Result:
    layout, release, settle = step.layout, step.layout.running(), step.params["settle"]
    if step.params["start_error"]:
        raise _failure(layout, "did not start: " + step.params["start_error"].strip().partition("\n")[0])
    workloads = _workloads(layout)
    if settle > 0:
        before = _starts(layout, workloads)
        time.sleep(settle)
        workloads = _workloads(layout)
        if restarted := [name for name, starts in _starts(layout, workloads).items() if starts != before.get(name)]:
            raise _failure(layout, f"is not stable: {', '.join(restarted)} restarted within {settle} s")
    if not release.healthy and not step.check_mode:
        (release.path / "healthy").touch()
    return {"changed": False, "release": release.number, "workloads": step.mask(workloads)}


def _workloads(layout: Layout) -> list[Result]:
    command = layout.command(layout.running())
    result = run(command, "compose", "-n", layout.name, "ps", "--check", "--format", "json")
    workloads: list[Result] = json.loads(result.stdout or "[]")
    if result.returncode:
        states = ", ".join("{name} is {state} (health: {health})".format(**workload) for workload in workloads)
        raise _failure(layout, f"is not healthy: {states or result.stderr.strip() or 'it is not running'}")
    return workloads


def _starts(layout: Layout, workloads: list[Result]) -> dict[str, object]:
    invocation = run("systemctl", "show", "--property=InvocationID", layout.service).stdout
    return {layout.service: invocation} | {workload["name"]: workload["restarts"] for workload in workloads}


def _failure(layout: Layout, what: str) -> DeploymentError:
    run("journalctl", "--sync")
    # Older lines may hold the secrets of releases that are gone, which nothing could mask.
    since = f"--since=@{layout.link.lstat().st_mtime:.6f}"
    journal = run(
        "journalctl", f"--unit={layout.service}", since, f"--lines={_JOURNAL_LINES}", "--output=cat", "--quiet"
    )
    return DeploymentError(f"release {layout.running().number} {what}", journal.stdout)


if __name__ == "__main__":
    perform(health, settle={"type": "int", "required": True}, start_error={"type": "str", "required": True})
