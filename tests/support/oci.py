"""OCI bundles of busybox, and `liteshield-oci` with a state directory of its own."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.identity import Identity
from tests.support.installation import COMMAND
from tests.support.runner import Result, Runner, Running, Word

RUNTIME = COMMAND.with_name("liteshield-oci")
USUAL_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID", "NET_BIND_SERVICE")


def fill_root(root: Path) -> None:
    for folder in ("bin", "etc", "tmp", "www", "home/app"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    shutil.copy("/bin/busybox", root / "bin")
    for applet in subprocess.check_output(["/bin/busybox", "--list"], text=True).split():
        if applet != "busybox":
            (root / "bin" / applet).symlink_to("busybox")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\napp:x:1500:1600::/home/app:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\napps:x:1600:\n")
    (root / "www/index.html").write_text("served\n")


def capabilities(*names: str) -> dict[str, list[str]]:
    return {kind: [f"CAP_{name}" for name in names] for kind in ("bounding", "effective", "permitted")}


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`mounts` are added, and mappings merge by key."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            value = merged(base[key], value)
        result[key] = [*base[key], *value] if key == "mounts" else value
    return result


def configuration(script: str, identity: Identity, root: Path) -> dict[str, Any]:
    """Root in the container is `identity` on the host."""
    linux: dict[str, Any] = {"namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount", "network")]}
    if identity.uid:
        linux["namespaces"].append({"type": "user"})
        linux["uidMappings"] = [{"containerID": 0, "hostID": identity.uid, "size": 1}]
        linux["gidMappings"] = [{"containerID": 0, "hostID": identity.gid, "size": 1}]
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(root), "readonly": True},
        "hostname": "box",
        "process": {
            "args": ["sh", "-c", script],
            "cwd": "/",
            "env": ["PATH=/bin"],
            "capabilities": capabilities(*USUAL_CAPABILITIES),
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
        ],
        "linux": linux,
    }


@dataclass(frozen=True)
class Runtime:
    command: Runner
    work: Path
    root: Path
    """The containers' files."""

    @property
    def states(self) -> Path:
        return self.work / "states"

    @property
    def policies(self) -> Path:
        return self.work / "policies"

    def __call__(self, *words: Word, **options: Any) -> Result:
        return self.command.run("--root", self.states, "--policies", self.policies, *words, **options)

    def bundle(self, name: str, script: str, policy: str | None = None, **changes: Any) -> Path:
        config = merged(configuration(script, self.command.identity, self.root), changes)
        if policy:
            self.policies.mkdir(exist_ok=True)
            (self.policies / f"{name}.yaml").write_text(policy)
            config["annotations"] = {"io.liteshield.policy": name}
        (folder := self.work / name).mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def run(self, script: str, **changes: Any) -> Result:
        return self("run", "--bundle", self.bundle("once", script, **changes), "once")

    @contextmanager
    def running(self, name: str, script: str, **changes: Any) -> Iterator[Running]:
        """From when the script has printed "ready"."""
        words = ("--root", self.states, "--policies", self.policies, "run", "-b", self.bundle(name, script, **changes))
        with self.command.start(*words, name) as job:
            try:
                job.read_until("ready\n")
                yield job
            finally:
                self("delete", "--force", name)

    def state(self, name: str) -> dict[str, Any]:
        return json.loads(self("state", name).output)

    def leftovers(self) -> list[str]:
        return os.listdir(self.states) if self.states.exists() else []
