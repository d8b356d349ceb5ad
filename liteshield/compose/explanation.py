"""A composition as plain data: each workload's sandbox, and how much of its host interface the composition causes."""

from collections.abc import Mapping
from typing import Any

from liteshield.compiler.doors import door_calls
from liteshield.compiler.explanation import explain
from liteshield.compose.definition import Definition


def explain_composition(name: str, definitions: Mapping[str, Definition]) -> dict[str, Any]:
    return {"name": name, "workloads": {each.name: _workload(each) for each in definitions.values()}}


def _workload(definition: Definition) -> dict[str, Any]:
    return explain(definition.plan) | {
        "depends_on": list(definition.keys.depends_on),
        "reaches": [str(destination) for destination, _ in definition.inward_plan.egress],
        "additions": additions(definition),
    }


def additions(definition: Definition) -> dict[str, Any]:
    """For each cause, the host calls that it adds to each process."""
    return {"door": {"net": door_calls(definition.plan)}}
