"""Checks that the keys of `scheduling` fit each other and the engine."""

from collections.abc import Sequence
from typing import Any

from liteshield.compiler.plan import Decision, Refusal, Scheduling
from liteshield.errors import LiteShieldError
from liteshield.policy.kernel_settings import parse_cpus
from liteshield.policy.merging import MergedPolicy

REAL_TIME = ("fifo", "rr")
_NICE_VALUES = range(-20, 20)
# The launcher runs one step above the workload.
_REAL_TIME_PRIORITIES = range(1, 99)


def plan_scheduling(policy: MergedPolicy) -> Scheduling | None:
    if not policy.scheduling:
        return None
    stated: dict[str, Any] = {key: value for key, (value, _) in policy.scheduling.items()}
    origins = {key: origin for key, (_, origin) in policy.scheduling.items()}
    name, priority = stated.get("policy", "other" if "priority" in stated else None), stated.get("priority")
    if name in REAL_TIME and policy.engine != "host":
        message = f"the {policy.engine} engine cannot run in real time, because its processes spin for each other"
        raise LiteShieldError(message, "set engine: host, or choose other, batch or idle", origins["policy"])
    if name in REAL_TIME and priority not in _REAL_TIME_PRIORITIES:
        hint = "set scheduling.priority from 1 to 98"
        raise LiteShieldError(f"{name} takes a real-time priority", hint, origins.get("priority", origins["policy"]))
    if priority is not None and name == "idle":
        raise LiteShieldError("idle takes no priority", "leave scheduling.priority out", origins["priority"])
    if priority is not None and name not in REAL_TIME and priority not in _NICE_VALUES:
        raise LiteShieldError(f"{name} takes a nice value", "set a priority from -20 to 19", origins["priority"])
    if "futex_slots" in stated and policy.engine == "host":
        message = "the host engine cannot size a program's futex hash, because execve discards it"
        hint = "leave it out: Linux 6.17 and later give each threaded process a private one"
        raise LiteShieldError(message, hint, origins["futex_slots"])
    if "futex_slots" in stated and policy.engine == "kvm":
        message = "the kvm engine cannot size a program's futex hash"
        raise LiteShieldError(message, "leave it out, or set engine: userspace", origins["futex_slots"])
    cpus = parse_cpus(stated["cpus"]) if "cpus" in stated else ()
    return Scheduling(name, priority, cpus, stated.get("futex_slots"), next(iter(origins.values())))


def keep_to_cpus(decisions: Sequence[Decision], policy: MergedPolicy) -> tuple[Decision, ...]:
    """No filter can read the set of CPUs that a call asks for, so under `cpus` there is no asking."""
    if "cpus" not in policy.scheduling:
        return tuple(decisions)
    origin = policy.scheduling["cpus"][1]
    refusal = Refusal(f"the policy chooses the CPUs ({origin})", "leave scheduling.cpus out", True, origin)
    return tuple(
        decision._replace(refusal=refusal, conditions=()) if decision.syscall.name == "sched_setaffinity" else decision
        for decision in decisions
    )
