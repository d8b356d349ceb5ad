"""Bundles for OCI runtimes, with the host's programs in them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tests.support.runner import Word


def write_bundle(work: Path, seccomp: Any, command: Sequence[Word], *shown: Path, namespaces: Sequence[str]) -> None:
    """The container's user 0 is the user that starts the runtime, which must be 0 in its own namespace."""
    paths = [path for path in (*map(Path, ("/usr", "/bin", "/lib", "/lib64")), *shown) if path.exists()]
    mounts = [
        {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
        *({"destination": str(path), "type": "bind", "source": str(path), "options": ["rbind"]} for path in paths),
        {"destination": "/proc", "type": "proc", "source": "proc"},
        {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
    ]
    own_id = [{"containerID": 0, "hostID": 0, "size": 1}]
    configuration = {
        "ociVersion": "1.0.0",
        "root": {"path": "root"},
        "process": {
            "args": list(map(str, command)),
            "cwd": "/tmp",
            "env": ["PATH=/usr/bin:/bin"],
            "noNewPrivileges": True,
            "user": {"uid": 0, "gid": 0},
        },
        "mounts": mounts,
        "linux": {
            "namespaces": [{"type": kind} for kind in namespaces],
            "seccomp": seccomp,
            **({"uidMappings": own_id, "gidMappings": own_id} if "user" in namespaces else {}),
        },
    }
    (work / "config.json").write_text(json.dumps(configuration))
