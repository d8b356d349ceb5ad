"""A shell that stays open, so that a test can act inside one sandbox step by step."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.runner import Runner, Running

_MARKER = "[the step ended] "


@dataclass(frozen=True)
class Shell:
    running: Running

    def do(self, line: str) -> str:
        """The output of a command line that must succeed, with its errors and any denials."""
        self.running.send(f"{{ {line}\n}} </dev/null; echo '{_MARKER}'$?\n")
        output = self.running.read_until(_MARKER).removesuffix(_MARKER)
        status = self.running.read_until("\n")
        assert status == "0\n", f"{line}: exit status {status}{output}"
        return output


@contextmanager
def open_shell(runner: Runner) -> Iterator[Shell]:
    with runner.start("sh", stderr=subprocess.STDOUT) as running:
        yield Shell(running)
        assert running.finish("exit 0\n").status == 0
