"""Records a policy with the `liteshield` command, reads it, and replays it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from ruamel.yaml import YAML

from tests.support.runner import Result, Runner, Running, Word, read_until

with_each_tracer = pytest.mark.parametrize("tracer", ["bcc", "ptrace"])


def read_messages_until(running: Running, marker: str) -> str:
    assert running.process.stderr
    return read_until(running.process.stderr.fileno(), marker)


@dataclass(frozen=True)
class Recorder:
    cli: Runner
    tracer: str
    file: Path

    @property
    def record(self) -> Runner:
        return self.cli.with_prefix("profile", "record", "--tracer", self.tracer, "-o", self.file)

    @property
    def replay(self) -> Runner:
        return self.cli.with_prefix("run", "-p", self.file)

    def run(self, *words: Word) -> Result:
        """Records a command that ends by itself, and must succeed."""
        result = self.record.run(*words)
        assert result.status == 0, result.stderr
        assert "may be incomplete" not in result.stderr, result.stderr
        return result

    def start(self, *words: Word) -> AbstractContextManager[Running]:
        return self.record.start(*words)

    def policy(self) -> Any:
        return YAML(typ="safe").load(self.file)

    def mounts(self, within: Path | str = "/") -> dict[str, str]:
        """Each mount's mode, or its type if it has none, by its path from `within`."""
        return {
            str(Path(mount["path"]).relative_to(within)): mount.get("mode", mount["type"])
            for mount in self.policy().get("filesystem", ())
            if Path(mount["path"]).is_relative_to(within)
        }

    def assert_lints_clean(self) -> None:
        result = self.cli.run("lint", "--strict", self.file)
        assert result.status == 0, result.stdout + result.stderr
