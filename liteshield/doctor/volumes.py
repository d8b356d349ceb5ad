"""Checks what `type: ext2` needs: libext2fs in this installation, and e2fsck for the start after a crash."""

import os

from liteshield import resources
from liteshield.compiler.plan import Plan
from liteshield.doctor.check import Check

_E2FSCK = ("/usr/sbin/e2fsck", "/sbin/e2fsck", "/usr/bin/e2fsck")


def check_volumes(plan: Plan) -> list[Check]:
    volumes = [mount for mount in plan.mounts if mount.type == "ext2"]
    checks = [check_libext2fs()] if volumes else []
    if any(mount.writable for mount in volumes) and not any(os.access(path, os.X_OK) for path in _E2FSCK):
        checks.append(
            Check("e2fsck", "warning", "it is missing, and a start after a crash needs it", "install e2fsprogs")
        )
    return checks


def check_libext2fs() -> Check:
    is_linked = "HAS_LIBEXT2FS 1" in resources.native("libext2fs.h").read_text()
    fix = "install libext2fs-dev and e2fsprogs (Debian's names), and install LiteShield again"
    return Check.of("libext2fs", "" if is_linked else "LiteShield was built without it", fix)
