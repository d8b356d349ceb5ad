"""What a row of the table times."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import BenchError

Word = str | Path


@dataclass(frozen=True)
class Place:
    """An installation's commands, and an empty folder to work in."""

    commands: Path
    folder: Path

    @property
    def liteshield(self) -> Path:
        return self.commands / "liteshield"

    def run(self, *words: Word) -> float:
        """Returns the seconds that it took. It must succeed."""
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "XDG_CACHE_HOME": f"{self.folder}/cache"}
        with open(self.folder / "output", "w+") as output:
            began = time.perf_counter()
            # With a timeout, `wait` would poll, and blur a run of a few milliseconds.
            status = subprocess.run(
                words,
                cwd=self.folder,
                env=environment,
                check=False,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            ).returncode
            seconds = time.perf_counter() - began
            if status:
                output.seek(0)
                raise BenchError(f"{' '.join(map(str, words))} exited with {status}:\n{output.read()[-2000:]}")
        return seconds


@dataclass(frozen=True)
class Trial:
    words: Sequence[Word]
    reset: Callable[[], object] = lambda: None
    """Runs before each timing."""
    yardstick: Sequence[Word] = ()
    """The same work without LiteShield."""
    clean_up: Callable[[], object] = lambda: None
