"""Checks what the host engine and `scheduling` need."""

import os
import resource
from collections.abc import Iterator

from liteshield.compiler.plan import Plan, Scheduling
from liteshield.compiler.scheduling import REAL_TIME
from liteshield.doctor.check import Check
from liteshield.layers import lacks_namespaces
from liteshield.policy.kernel_settings import spell_cpus
from liteshield.system import landlock, probes

_LANDLOCK_WITH_SOCKETS = 9
_DEFAULT_NICE_LIMIT = 20


def check_landlock() -> Check:
    version = landlock.version()
    if version < landlock.OLDEST:
        detail = "it is missing or turned off; compositions, images, containers and `changes` need it too"
        return Check("Landlock", "failed", detail, "add landlock to the kernel's lsm= parameter")
    if version < _LANDLOCK_WITH_SOCKETS:
        detail = f"version {version} cannot keep a workload from the host's Unix sockets"
        fix = "a workload with host mounts gets named Unix sockets only if each mount has sockets: true"
        return Check("Landlock", "warning", detail, fix)
    return Check("Landlock", "ok", f"version {version}")


def check_engine(plan: Plan) -> Iterator[Check]:
    if (plan.engine == "host" or plan.plugins) and lacks_namespaces():
        user = "the host engine" if plan.engine == "host" else "a plugin"
        yield Check(f"namespaces for {user}", "failed", "this host refuses them", "see the fix for user namespaces")
    if plan.engine == "host":
        yield check_landlock()
    if plan.engine == "host" and plan.users:
        failure = "only root can become another of the host's users" if os.geteuid() else ""
        yield Check.of("users", failure, f"start it as root, or use the userspace engine ({plan.users[0][1]})")
    if plan.scheduling:
        failure = _scheduling_failure(plan.scheduling)
        yield Check.of("scheduling", failure, f"ask for what the caller may have ({plan.scheduling.origin})")


def _scheduling_failure(scheduling: Scheduling) -> str:
    if missing := tuple(cpu for cpu in scheduling.cpus if cpu not in os.sched_getaffinity(0)):
        return f"the caller may not use CPU {spell_cpus(missing)}"
    if scheduling.futex_slots and (failure := probes.attempt(probes.futex_hash)):
        return f"futex_slots takes Linux 6.17 or later ({failure})"
    if scheduling.priority is None or os.geteuid() == 0:
        return ""
    if scheduling.policy in REAL_TIME:
        return (
            "" if _within(resource.RLIMIT_RTPRIO, scheduling.priority + 1) else "`ulimit -r` is not above the priority"
        )
    is_lower = scheduling.priority >= os.getpriority(os.PRIO_PROCESS, 0)
    may_rise = _within(resource.RLIMIT_NICE, _DEFAULT_NICE_LIMIT - scheduling.priority)
    return "" if is_lower or may_rise else "the priority is above the caller's"


def _within(limit: int, amount: int) -> bool:
    most = resource.getrlimit(limit)[0]
    return most == resource.RLIM_INFINITY or amount <= most
