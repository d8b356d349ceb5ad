import time
from collections import Counter

from ..module_utils import service
from ..module_utils.layout import Layout
from ..module_utils.step import Result, Step, perform

DOCUMENTATION = """
module: health
short_description: See that the current release is healthy
description: [It marks a healthy release as one to roll back to. A failure shows the journal.]
author: The LiteShield project
extends_documentation_fragment: liteshield.fleet.composition
options:
  settle: {description: For how many seconds nothing may restart., type: int, required: true}
  max_denials: {description: How many denials the release may have met by then. Any number by default., type: int}
  earlier_denials: {description: Those of each workload before the release., type: dict, default: {}}
"""


def health(step: Step) -> Result:
    layout, release, settle = step.layout, step.layout.running(), step.params["settle"]
    first = last = _ready_workloads(layout)
    if settle > 0:
        before = _starts(layout, first)
        time.sleep(settle)
        last = _ready_workloads(layout)
        if restarted := [name for name, starts in _starts(layout, last).items() if starts != before.get(name)]:
            raise service.failure(layout, f"is not stable: {', '.join(restarted)} restarted within {settle} s")
    if (limit := step.params["max_denials"]) is not None and release.record()["mode"] == "enforce":
        denials = _new_denials(step.params["earlier_denials"], first, last, limit)
        if (total := sum(denials.values())) > limit:
            shares = ", ".join(f"{count} in {name}" for name, count in denials.most_common() if count)
            raise service.failure(layout, f"met {total} denials ({shares}), and liteshield_max_denials is {limit}")
    if not release.healthy and not step.check_mode:
        (release.path / "healthy").touch()
    return {"changed": False, "release": release.number, "workloads": step.mask(last)}


def _ready_workloads(layout: Layout) -> list[Result]:
    rows = service.workloads(layout)
    if not rows or not all(row["ready"] for row in rows):
        states = ", ".join("{name} is {state} (health: {health})".format(**row) for row in rows)
        raise service.failure(layout, f"is not healthy: {states or 'it is not running'}")
    return rows


def _starts(layout: Layout, rows: list[Result]) -> dict[str, object]:
    return {layout.service: service.show(layout, "InvocationID"), **service.totals(rows, "restarts")}


def _new_denials(earlier: dict[str, int], first: list[Result], last: list[Result], limit: int) -> Counter[str]:
    """`first` is from the end of the update, and `last` from the end of the wait."""
    updated = service.totals(first, "denials")
    # An old copy that floods goes on until it is replaced, which must not count against the release that fixes it.
    starts = {name: updated[name] if count > limit else min(count, updated[name]) for name, count in earlier.items()}
    return service.totals(last, "denials") - Counter(starts)


if __name__ == "__main__":
    perform(
        health,
        settle={"type": "int", "required": True},
        max_denials={"type": "int"},
        earlier_denials={"type": "dict", "default": {}},
    )
