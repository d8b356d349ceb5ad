"""LiteShield, as a compiled bundle with default settings."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..ports import LOOPBACK
from ..process import ENVIRONMENT, run
from ..workspace import Workspace

EXECUTABLE = Path(sys.executable).with_name("liteshield")


class LiteShield:
    name = "LiteShield"

    def __init__(self, workspace: Workspace, directory: Path) -> None:
        self._workspace = workspace
        self._directory = directory
        directory.mkdir()

    def describe(self) -> str:
        return (
            "a bundle that extends base, on the userspace engine. Files are on a writable host "
            "mount with the default consistency and access. Ports are published in proxy mode."
        )

    @contextmanager
    def prepare(self, command: Sequence[str], port: int | None = None) -> Iterator[list[str]]:
        bundle = self._directory / f"bundle-{port or 'offline'}"
        if not bundle.exists():
            policy = bundle.with_suffix(".yaml")
            policy.write_text(json.dumps(self._policy(port), indent=2))
            run([str(EXECUTABLE), "compile", str(policy), "-o", str(bundle)])
        yield [str(bundle / "run"), *command]

    def _policy(self, port: int | None) -> dict[str, object]:
        root = str(self._workspace.root)
        policy: dict[str, object] = {
            "version": 1,
            "extends": ["base"],
            "environment": ENVIRONMENT,
            "filesystem": [{"path": root, "type": "host", "source": root, "mode": "rw"}],
        }
        if port:
            policy["network"] = {"mode": "proxy", "publish": [f"{LOOPBACK}:{port}:{port}"]}
        return policy
