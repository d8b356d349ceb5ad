"""A composition as plain data: each workload's sandbox, and how much of its host interface the composition causes."""

import json
from collections.abc import Mapping
from typing import Any

from liteshield.compiler.host_interface import NET
from liteshield.compiler.joined import joined_plan
from liteshield.compiler.launching import managed
from liteshield.compiler.peer_sockets import peer_socket_calls
from liteshield.compiler.plan import Plan
from liteshield.compose.definition import Definition
from liteshield.compose.resolved import lifecycle_values
from liteshield.review.explanation import explain


def explain_composition(name: str, definitions: Mapping[str, Definition]) -> dict[str, Any]:
    return {"name": name, "workloads": {each.name: _workload(each) for each in definitions.values()}}


def _workload(definition: Definition) -> dict[str, Any]:
    keys = definition.keys
    return explain(managed(definition.plan)) | {
        "job": keys.job,
        "replicas": keys.replicas,
        "env_file": list(keys.env_file),
        "healthcheck": json.loads(lifecycle_values(keys).get("healthcheck", "null")),
        "depends_on": list(definition.keys.depends_on),
        "reaches": [str(destination) for destination, _ in definition.inward_plan.egress],
        "additions": additions(definition),
    }


def additions(definition: Definition) -> dict[str, Any]:
    """For each cause, the host calls that it adds, by process. Some checks and `exec` run in sandboxes of their own."""
    running, joined = managed(definition.plan), joined_plan(definition.plan)
    check = definition.keys.healthcheck
    is_joined = check and check.command and not definition.checks_inside
    beside = {
        "syscalls": sorted(_served(joined) - _served(running)),
        "host_calls": _added(running, joined),
    }
    return {
        "door": {
            "host_calls": {"monitor" if running.engine == "host" else NET: calls}
            if (calls := peer_socket_calls(definition.plan))
            else {}
        },
        "supervision": {"host_calls": _added(definition.plan, running)},
        "healthcheck": beside if is_joined else {"syscalls": [], "host_calls": {}},
        "exec": beside,
        "union": sorted({*running.host_interface, *joined.host_interface}),
    }


def _served(plan: Plan) -> set[str]:
    return {decision.syscall.name for decision in plan.decisions if decision.served}


def _added(before: Plan, after: Plan) -> dict[str, list[str]]:
    had = {each.process: each.calls for each in before.filters}
    added = {each.process: sorted(set(each.calls).difference(had.get(each.process, ()))) for each in after.filters}
    return {process: calls for process, calls in added.items() if calls}
