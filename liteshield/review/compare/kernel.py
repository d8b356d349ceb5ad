"""Compares what a workload may do to its share of the kernel: capabilities, guarded arguments, sysctls, scheduling."""

from collections.abc import Iterator

from liteshield.compiler.host.guards import admitted_values
from liteshield.compiler.plan import Plan, Scheduling
from liteshield.compiler.scheduling import REAL_TIME
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.policy.kernel_settings import spell_cpus
from liteshield.review.compare.change import Change, Gain


def capability_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    for name, origin in new.capabilities:
        if name not in dict(old.capabilities):
            yield Gain("capabilities", f"holding {name}", origin)


def guard_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    for guard in host_catalogue().guards if new.engine == "host" else ():
        had = admitted_values(guard, old) if old.engine == "host" else set()
        for value in sorted(admitted_values(guard, new) - had):
            origin = next(origin for entry, origin in new.named_arguments if entry.name == guard.call)
            yield Gain(
                "syscalls.allow", f"calling {guard.call} with the guarded arg{guard.position} == {value}", origin
            )


def sysctl_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    """Most of them are limits on the host's memory, and which way widens differs from one to the next."""
    had = {(name, value) for name, value, _ in old.sysctls}
    for name, value, origin in new.sysctls:
        if (name, value) not in had:
            yield Gain("sysctls", f"setting {name} to {value}", origin)
    for name in sorted({name for name, _ in had} - {name for name, *_ in new.sysctls}):
        yield Gain("sysctls", f"leaving {name} at the kernel's default")


def _claim(scheduling: Scheduling | None) -> tuple[int, int]:
    """Grows with the share of the CPU that the workload can take from others."""
    if not scheduling or not scheduling.policy:
        return 1, 0
    if scheduling.policy in REAL_TIME:
        return 2, scheduling.priority or 0
    return int(scheduling.policy != "idle"), -(scheduling.priority or 0)


def scheduling_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    origin = new.scheduling.origin if new.scheduling else None
    if _claim(new.scheduling) > _claim(old.scheduling):
        yield Gain("scheduling.priority", "a higher claim on the CPU", origin)
    had, has = (plan.scheduling.cpus if plan.scheduling else () for plan in (old, new))
    if had and not has:
        yield Gain("scheduling.cpus", "running on any CPU")
    elif had and (further := tuple(cpu for cpu in has if cpu not in had)):
        yield Gain("scheduling.cpus", f"running on CPU {spell_cpus(further)}", origin)


def scheduling_changes(old: Plan, new: Plan) -> Iterator[Change]:
    for key in ("policy", "futex_slots"):
        before, after = (getattr(plan.scheduling, key, None) or "(none)" for plan in (old, new))
        if before != after:
            yield Change("change", f"scheduling.{key}", f"{before} becomes {after}")
    if old.watches_files != new.watches_files:
        yield Change("change", "watch_files", f"it becomes {str(new.watches_files).lower()}")
