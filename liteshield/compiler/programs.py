"""The programs that the launcher executes for a plan. Its engines, in native/launcher, make the same choice."""

from pathlib import Path

from liteshield import resources
from liteshield.compiler.plan import Plan


def service_programs(plan: Plan) -> list[Path]:
    for_gateway = ["core-service", "fs-service", "net-service"] if plan.gateway else []
    return [resources.native("programs") / name for name in dict.fromkeys((*_names(plan), *for_gateway))]


def _names(plan: Plan) -> list[str]:
    if plan.engine == "host":
        return ["host-broker", "host-init"]
    processes = {each.process for each in plan.filters}
    stores = any(mount.type in ("ext2", "plugin") for mount in plan.mounts)
    names = ["core-service", "fs-stored-service" if stores else "fs-service"]
    if "net" in processes:
        names.append("net-service")
    if plan.network_mode == "stack":
        names += ["net-stack-service", "nat-service"]
    return names
