"""Turns a scan into a policy."""

import os
from typing import Any

from liteshield.policy.catalogue import catalogue
from liteshield.policy.loader import load_policy
from liteshield.profile.scan.scanner import Scan
from liteshield.system.paths import within


def unserved(scan: Scan) -> list[str]:
    """The reachable calls that the policy leaves out, because the engine refuses or lacks them anyway."""
    calls = (catalogue().syscalls[name] for name in scan.syscalls)
    return sorted(call.name for call in calls if call.kind == "blocked" or (call.support == "none" and not call.probe))


def scanned_policy(scan: Scan) -> dict[str, Any]:
    provided = [path for path, (mount, _) in load_policy("base").filesystem.items() if mount.type == "host"]
    # A link into /usr needs its own mount, and so does what a link in /usr leads to.
    paths = sorted({spelling for path in scan.files for spelling in (path, os.path.realpath(path))})
    outside = [path for path in paths if not any(within(path, folder) for folder in provided)]
    return {
        "extends": ["base"],
        "command": [scan.files[0]] if scan.runnable else None,
        "syscalls": {"allow": sorted(scan.syscalls.difference(unserved(scan)))},
        "filesystem": [{"path": path, "type": "host", "source": path} for path in outside],
    }
