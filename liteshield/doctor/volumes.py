"""Checks what `type: ext2` needs: e2fsck, for the start after a crash."""

import os

from liteshield.compiler.plan import Plan
from liteshield.doctor.check import Check

_E2FSCK = ("/usr/sbin/e2fsck", "/sbin/e2fsck", "/usr/bin/e2fsck")


def check_volumes(plan: Plan) -> list[Check]:
    writes_volume = any(mount.type == "ext2" and mount.writable for mount in plan.mounts)
    if writes_volume and not any(os.access(path, os.X_OK) for path in _E2FSCK):
        return [Check("e2fsck", "warning", "it is missing, and a start after a crash needs it", "install e2fsprogs")]
    return []
