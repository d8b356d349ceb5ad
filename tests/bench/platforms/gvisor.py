"""gVisor, started by `runsc run` from an OCI bundle, with no container engine in the way."""

import itertools
import json
import os
import resource
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..process import ENVIRONMENT, run
from ..workspace import Workspace

FLAGS = (
    "--platform=systrap",  # The fastest platform that, like LiteShield, needs no hypervisor.
    "--directfs",  # File operations skip the gofer process.
    "--overlay2=none",  # The root is read-only, so an overlay would only cost time.
    "--ignore-cgroups",  # The other columns set none up either.
)


class GVisor:
    name = "gVisor"

    def __init__(self, runsc: Path, workspace: Workspace, directory: Path) -> None:
        self._workspace = workspace
        self._directory = directory
        self._flags = [*FLAGS, *(["--rootless"] if os.geteuid() else [])]
        self._runsc = [str(runsc), f"--root={directory / 'state'}", *self._flags]
        self._version = run([str(runsc), "--version"]).partition("\n")[0]
        self._serials = itertools.count()
        directory.mkdir()

    def describe(self) -> str:
        return (
            f"{self._version}, {' '.join(self._flags)}. Rows with a port use --network=host, which "
            "skips gVisor's own TCP stack and any forwarding; the others use --network=none. As in "
            "LiteShield, system directories are cached and the host mount sees outside changes. "
            "Version 20240729 does not pass O_DIRECT on, so its direct fio rows use the host's page cache."
        )

    @contextmanager
    def prepare(self, command: Sequence[str], *ports: int, udp: bool = False) -> Iterator[list[str]]:
        container = f"bench-{os.getpid()}-{next(self._serials)}"
        bundle = self._directory / container
        bundle.mkdir()
        (bundle / "config.json").write_text(json.dumps(self._specification(command)))
        network = "--network=host" if ports else "--network=none"
        try:
            yield [*self._runsc, network, "run", f"--bundle={bundle}", container]
        except BaseException:
            # runsc removes its container itself, unless it was killed.
            run([*self._runsc, network, "delete", "--force", container])
            raise

    def _specification(self, command: Sequence[str]) -> dict[str, object]:
        root = str(self._workspace.root)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        return {
            "ociVersion": "1.0.0",
            "root": {"path": "/", "readonly": True},
            "process": {
                "args": list(command),
                "cwd": "/",
                "env": [f"{name}={value}" for name, value in ENVIRONMENT.items()],
                "user": {"uid": 0, "gid": 0},
                "rlimits": [{"type": "RLIMIT_NOFILE", "soft": soft, "hard": hard}],
            },
            "mounts": [{"destination": root, "source": root, "type": "bind", "options": ["bind", "rw"]}],
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts")]},
        }
