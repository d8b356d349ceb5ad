"""Compiles policies into bundles, each once and in this process, which spares a start of Python for each."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

from liteshield import compile_policy, load_policy, write_bundle
from tests.support.runner import Runner

Sandbox = Callable[..., Runner]
"""The `sandbox` fixture: `sandbox(*mounts, **policy_keys)`."""

WRITABLE_TYPES = ("host", "tmpfs", "overlay")


def host_mount(path: str | Path, source: Path, mode: str = "ro", **settings: str) -> dict[str, str]:
    return {"path": str(path), "type": "host", "source": str(source), "mode": mode, **settings}


def writable_mount(folder: Path, mount_type: str) -> dict[str, str]:
    """A mount at the path of `folder`, of one of the WRITABLE_TYPES."""
    return {
        "host": host_mount(folder, folder, "rw"),
        "tmpfs": {"path": str(folder), "type": "tmpfs"},
        "overlay": {"path": str(folder), "type": "overlay", "source": str(folder)},
    }[mount_type]


class Bundles:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def launcher(self, policy: Mapping[str, Any] | str) -> Path:
        """The `run` of a bundle for `policy`, which is data or YAML text. Messages call it policy.yaml."""
        text = policy if isinstance(policy, str) else json.dumps(policy, indent=1)
        home = self._directory / hashlib.sha256(text.encode()).hexdigest()[:16]
        if not (home / "bundle").exists():
            home.mkdir(exist_ok=True)
            (home / "policy.yaml").write_text(text)
            with chdir(home):
                write_bundle(compile_policy(load_policy("policy.yaml")), "bundle")
        return home / "bundle" / "run"
