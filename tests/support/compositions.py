"""A composition in a test's directory, driven through the `liteshield compose` command."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.support.process_tree import Process, parent_of, process_tree
from tests.support.runner import Result, Runner, Word, wait_until


def shell(script: str, **keys: Any) -> dict[str, Any]:
    return {"extends": ["base"], "command": ["sh", "-c", script], **keys}


def idle(**keys: Any) -> dict[str, Any]:
    return {"extends": ["base"], "command": ["sleep", "infinity"], **keys}


REDIS = ["redis-server", "--save", "", "--protected-mode", "no"]
"""Without a password, Redis otherwise serves only its own loopback."""


def redis(**keys: Any) -> dict[str, Any]:
    check = {"tcp": 6379, "interval": "50ms", "retries": 600}
    return {"extends": ["base"], "command": REDIS, "healthcheck": check, **keys}


@dataclass(frozen=True)
class Project:
    command: Runner
    """`liteshield compose`, with a state directory of the test's own."""
    folder: Path
    state: Path
    heading: dict[str, Any] = field(default_factory=dict)
    """Further keys of the file's top level."""

    def write(self, **workloads: dict[str, Any]) -> None:
        text = json.dumps({"version": 1, "name": "shop", **self.heading, "workloads": workloads}, indent=1)
        (self.folder / "liteshield.yaml").write_text(text)

    def run(self, *words: Word, **options: Any) -> Result:
        return self.command.run(*words, **options)

    def succeed(self, *words: Word) -> str:
        """Returns the messages."""
        result = self.run(*words)
        assert result.status == 0, result.stderr
        return result.stderr

    def up(self, *options: Word, **workloads: dict[str, Any]) -> str:
        self.write(**workloads)
        return self.succeed("up", "-d", *options)

    def reload(self, **workloads: dict[str, Any]) -> Result:
        self.write(**workloads)
        return self.run("reload")

    def ps(self) -> dict[str, dict[str, Any]]:
        return {row["name"]: row for row in json.loads(self.run("ps", "--format", "json").output)}

    def pids(self) -> dict[str, int | None]:
        return {name: row["pid"] for name, row in self.ps().items()}

    def processes(self) -> list[Process]:
        """The supervisor, then all below it."""
        launcher = next(pid for pid in self.pids().values() if pid)
        return process_tree(parent_of(launcher))

    def await_log(self, name: str, text: str, times: int = 1) -> None:
        log = self.state / "logs" / f"{name}.log"
        wait_until(lambda: log.exists() and log.read_text(errors="replace").count(text) >= times, f"{name} logs {text}")

    def await_row(self, name: str, **wanted: object) -> dict[str, Any]:
        row: dict[str, Any] = {}
        wait_until(lambda: row.update(self.ps().get(name, {})) or wanted.items() <= row.items(), f"{name} has {wanted}")
        return row
