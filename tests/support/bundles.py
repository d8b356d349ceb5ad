"""Compiles policies into bundles, each once: a bundle starts in milliseconds, and the compiler does not."""

import hashlib
import json
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tests.support.installation import COMMAND
from tests.support.runner import TIMEOUT, Runner

Sandbox = Callable[..., Runner]
"""The `sandbox` fixture: `sandbox(*mounts, **policy_keys)`."""


def host_mount(path: str | Path, source: Path, mode: str = "ro", **settings: str) -> dict[str, str]:
    return {"path": str(path), "type": "host", "source": str(source), "mode": mode, **settings}


class Bundles:
    def __init__(self, directory: Path, network_mode: str = "proxy") -> None:
        """`network_mode` takes the place of `proxy` in policies that are given as data."""
        self._directory = directory
        self._network_mode = network_mode

    def launcher(self, policy: Mapping[str, Any] | str) -> Path:
        """The `run` of a bundle for `policy`, which is data or YAML text. Messages call it policy.yaml."""
        if not isinstance(policy, str) and policy.get("network", {}).get("mode") == "proxy":
            policy = {**policy, "network": {**policy["network"], "mode": self._network_mode}}
        text = policy if isinstance(policy, str) else json.dumps(policy, indent=1)
        home = self._directory / hashlib.sha256(text.encode()).hexdigest()[:16]
        if not (home / "bundle").exists():
            home.mkdir(exist_ok=True)
            (home / "policy.yaml").write_text(text)
            command = [COMMAND, "compile", "policy.yaml", "-o", "bundle"]
            subprocess.run(command, cwd=home, stdout=subprocess.DEVNULL, check=True, timeout=TIMEOUT)
        return home / "bundle" / "run"
