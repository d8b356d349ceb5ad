"""What the role keeps on a host.

ROOT/installations/DIGEST/       a virtual environment for each wheel and wheelhouse
ROOT/compositions/NAME/
    current -> releases/7
    releases/7/                  closed to all but root and the service's group
    releases/7/files/            the user's files, and the composition
    releases/7/secrets/
    releases/7/pins.json         the place in sources/ of each file, folder and secret that a workload uses
    releases/7/unit
    releases/7/release.json      the format, the installation, the user, the mode and the workloads as they were stated
    releases/7/healthy           there once the release has proved healthy
    sources/PLACE/               see pinning.py; releases of version 1 have no pins, and run their own files
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FORMAT = 1
COMPOSITION = "files/liteshield.yaml"
PINNED = "files/liteshield.pinned.yaml"
PINS = "pins.json"
COMMAND_LINK = Path("/usr/local/bin/liteshield")


class DeploymentError(Exception):
    """A message for the user, and the lines that explain it."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details.splitlines()


@dataclass(frozen=True)
class Release:
    path: Path

    @property
    def number(self) -> int:
        return int(self.path.name)

    @property
    def healthy(self) -> bool:
        return (self.path / "healthy").exists()

    def record(self) -> dict[str, Any]:
        file = self.path / "release.json"
        try:
            record: dict[str, Any] = json.loads(file.read_bytes())
        except ValueError as error:
            raise DeploymentError(f"{file} is damaged ({error}); remove {self.path}") from None
        if record.get("format") != FORMAT:
            raise DeploymentError(f"{file} is not in format {FORMAT}; use the collection that wrote it")
        return record

    def pins(self) -> dict[str, str]:
        file = self.path / PINS
        try:
            return dict(json.loads(file.read_bytes())) if file.exists() else {}
        except ValueError as error:
            raise DeploymentError(f"{file} is damaged ({error}); remove {self.path}") from None


class Layout:
    def __init__(self, root: str, name: str) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,62}", name):
            raise DeploymentError(f"liteshield_name is {name!r}; use lower-case letters, digits, - and _")
        if not re.fullmatch(r"(/[\w+@-][\w.+@-]*)+/?", root, re.ASCII):
            raise DeploymentError(f"liteshield_root is {root!r}; use an absolute path of letters, digits and ._+@-")
        self.name = name
        self.root = Path(root)
        self.installations = self.root / "installations"
        self.home = self.root / "compositions" / name
        self.link = self.home / "current"
        self.service = f"liteshield-{name}.service"
        self.unit = Path("/etc/systemd/system", self.service)
        self.drop_ins = self.unit.with_name(f"{self.service}.d")
        self.sources = self.home / "sources"
        self.state = Path(f"/var/lib/liteshield-{name}")
        self.cache = Path(f"/var/cache/liteshield-{name}")
        self.audit = self.state / "audit.jsonl"

    def release(self, number: int) -> Release:
        return Release(self.home / "releases" / str(number))

    def releases(self) -> list[Release]:
        """The oldest first."""
        numbers = sorted(int(path.name) for path in self.home.glob("releases/*") if path.name.isdecimal())
        return [self.release(number) for number in numbers]

    def current(self) -> Release | None:
        return self.release(int(self.link.resolve().name)) if self.link.exists() else None

    def running(self) -> Release:
        if not (release := self.current()):
            raise DeploymentError(f"{self.name} is not deployed here: there is no {self.link}")
        return release

    def command(self, release: Release) -> Path:
        return self.installations / str(release.record()["installation"]) / "bin/liteshield"


def replace_file(path: Path, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".liteshield-", delete=False) as file:
        file.write(content)
        file.flush()
        os.fchmod(file.fileno(), 0o644)
        os.fsync(file.fileno())
    os.replace(file.name, path)


def replace_link(path: Path, target: Path) -> None:
    new = path.with_name(f".{path.name}.new")
    new.unlink(missing_ok=True)
    new.symlink_to(target)
    new.replace(path)
