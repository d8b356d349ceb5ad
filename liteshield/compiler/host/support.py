"""Refuses the mounts that only the userspace engine's fs service can serve."""

from liteshield.compiler.plan import Plan
from liteshield.errors import LiteShieldError

_MOUNT_TYPES = ("host", "tmpfs", "view", "generated", "hidden", "proc", "sys", "dev", "overlay", "image")


def check_mounts(plan: Plan) -> None:
    for mount in plan.mounts:
        if mount.type not in _MOUNT_TYPES:
            message = f"the host engine has no {mount.type} mounts, which take the userspace engine's fs service"
            raise LiteShieldError(message, "set engine: userspace, or use a host mount", mount.origin)
        if mount.hide:
            message = "the host engine cannot enforce `hide` patterns, which take the userspace engine's fs service"
            raise LiteShieldError(message, "set engine: userspace, or cover each path with type: hidden", mount.origin)
        if mount.delegated:
            message = "the host engine has no service to delegate access to"
            raise LiteShieldError(message, "set engine: userspace, or access: direct", mount.origin)
