"""Checks that limits can be enforced, by having the launcher enforce them on a sandbox that runs nothing."""

import os
import re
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
_DEADLINE = Limit("timeout", 0.2, Origin.named("a trial"))
_STARTED = (124, 127)
"""It timed out or found no program, so it had entered its cgroups."""


def check_cgroups() -> list[Check]:
    """Only a policy that sets such a limit needs them, so a failure is a warning."""
    limits = [Limit(name, amount, Origin.named("a trial")) for name, amount in _TRIALS.items()]
    checks = _check(limits, "cgroup for resources.{} (optional)")
    return [check._replace(status="warning") if check.status == "failed" else check for check in checks]


def check_limits(plan: Plan) -> list[Check]:
    return _check((limit for limit in plan.limits if limit.name != "timeout"), "resources.{}")


def _check(limits: Iterable[Limit], label: str) -> list[Check]:
    empty = compile_policy(MergedPolicy(command=("/nothing",)))
    return [_try(label.format(limit.name), with_cgroups(replace(empty, limits=(limit, _DEADLINE)))) for limit in limits]


def _launch(plan: Plan) -> tuple[int, str]:
    with open(os.memfd_create("liteshield-trial"), "r+b") as messages, open(os.devnull, "r+b") as null:
        child = Child(encode_plan(plan), Streams(null.fileno(), null.fileno(), messages.fileno()), {}, ())
        is_ready(child.exit_fd, _PATIENCE)
        status = child.close()
        messages.seek(0)
        return status, messages.read().decode(errors="replace")


def _try(name: str, plan: Plan) -> Check:
    try:
        status, text = _launch(plan)
    except LiteShieldError as error:
        return Check(name, "failed", error.message, error.hint)
    except OSError as error:
        return Check(name, "failed", f"cannot start a trial sandbox: {error.strerror}", "fix the other checks first")
    if status in _STARTED:
        return Check(name, "ok")
    found = re.search(r"liteshield: \w+: (?:cannot enforce .*?\): )?(.*)(?:\n  hint: (.*))?", text)
    return Check(name, "failed", found[1] if found else "a trial sandbox did not start", (found and found[2]) or "")
