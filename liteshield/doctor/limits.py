"""Checks that limits can be enforced, by having the launcher enforce them on a sandbox that runs nothing."""

from collections.abc import Iterable
from dataclasses import replace

from liteshield.compiler.launching import with_cgroups
from liteshield.compiler.plan import Limit, Plan
from liteshield.doctor.check import Check
from liteshield.doctor.trial import empty_plan, refused_limit, try_plan
from liteshield.errors import Origin

_TRIALS = {"memory": 64 << 20, "cpus": 0.1, "pids": 64}
_DEADLINE = Limit("timeout", 0.2, Origin.named("a trial"))


def check_cgroups() -> list[Check]:
    """Only a policy that sets such a limit needs them, so a failure is a warning."""
    limits = [Limit(name, amount, Origin.named("a trial")) for name, amount in _TRIALS.items()]
    checks = [check._replace(needed_for="resources") for check in _check(limits, "cgroup for resources.{} (optional)")]
    return [check._replace(status="warning") if check.status == "failed" else check for check in checks]


def check_limits(plan: Plan) -> list[Check]:
    return _check((limit for limit in plan.limits if limit.name != "timeout"), "resources.{}")


def _check(limits: Iterable[Limit], label: str) -> list[Check]:
    empty = empty_plan()
    return [try_plan(label.format(limit.name), _trial(empty, limit)) for limit in limits]


def why_unenforceable(limit: Limit) -> tuple[str, str] | None:
    """The cause and the hint."""
    return refused_limit(_trial(empty_plan(), limit))


def _trial(empty: Plan, limit: Limit) -> Plan:
    return with_cgroups(replace(empty, limits=(limit, _DEADLINE)))
