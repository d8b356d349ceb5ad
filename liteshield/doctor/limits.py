"""Checks that limits can be enforced, by having the launcher enforce them on a sandbox that runs nothing."""

import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import replace

from liteshield.compiler.launching import with_cgroups
from liteshield.compiler.plan import Limit, Plan
from liteshield.compiler.plan_file import encode_plan
from liteshield.compiler.planner import compile_policy
from liteshield.doctor.check import Check
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.merging import MergedPolicy
from liteshield.sandbox.child import Child, Streams, is_ready

_TRIALS = {"memory": 64 << 20, "cpus": 0.1, "pids": 64}
_PATIENCE = 30.0


def check_cgroups() -> list[Check]:
    """Only a policy that sets such a limit needs them, so a failure is a warning."""
    limits = [Limit(name, amount, Origin.named("a trial")) for name, amount in _TRIALS.items()]
    checks = _check(limits, "cgroup for resources.{} (optional)")
    return [check._replace(status="warning") if check.status == "failed" else check for check in checks]


def check_limits(plan: Plan) -> list[Check]:
    return _check((limit for limit in plan.limits if limit.name != "timeout"), "resources.{}")


def _check(limits: Iterable[Limit], label: str) -> list[Check]:
    empty = compile_policy(MergedPolicy(command=("/nothing",)))
    return [_try(label.format(limit.name), with_cgroups(replace(empty, limits=(limit,)))) for limit in limits]


def _try(name: str, plan: Plan) -> Check:
    with tempfile.TemporaryFile() as messages, open(os.devnull, "r+b") as null:
        try:
            child = Child(encode_plan(plan), Streams(null.fileno(), null.fileno(), messages.fileno()), {}, ())
        except LiteShieldError as error:
            return Check(name, "failed", error.message, error.hint)
        is_ready(child.exit_fd, _PATIENCE)
        not_found = child.close() == 127
        messages.seek(0)
        text = messages.read().decode(errors="replace")
    if not_found:
        return Check(name, "ok")
    found = re.search(r"liteshield: \w+: (?:cannot enforce .*?\): )?(.*)(?:\n  hint: (.*))?", text)
    return Check(name, "failed", found[1] if found else "a trial sandbox did not start", (found and found[2]) or "")
