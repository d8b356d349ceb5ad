"""`liteshield.Sandbox`. Its methods are those of `AsyncSandbox`, and any thread may call them at any time."""

import asyncio
import os
import subprocess
import weakref
from collections.abc import Coroutine, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack

from liteshield.api.loop import Result, call, shared_loop
from liteshield.api.options import Options, Path
from liteshield.api.processes import Process
from liteshield.api.running import Arguments, CommandOptions, Completed, Stream
from liteshield.api.sandbox import OUTPUT_LIMIT, AsyncSandbox
from liteshield.errors import LiteShieldError
from liteshield.manager.commands.command import Denial

if TYPE_CHECKING:
    from liteshield.changes import Changes


class Sandbox:
    """It is ready when this returns. It ends when it is closed or collected, or the program ends."""

    def __init__(self, policy: Path | Sequence[Path] = "base", **options: Unpack[Options]) -> None:
        self._box = AsyncSandbox(policy, **options)
        self._owner = os.getpid()
        with self._box.prepare() as launch:
            call(self._box.launch(launch))
        weakref.finalize(self, _abandon, self._box, shared_loop(), self._owner).atexit = False

    @property
    def ports(self) -> dict[int, int]:
        return self._box.ports

    @property
    def returncode(self) -> int | None:
        return self._box.returncode

    @property
    def denials(self) -> list[Denial]:
        return self._box.denials

    @property
    def log(self) -> bytes:
        return self._box.log

    @property
    def changes(self) -> "Changes":
        return self._box.changes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if os.getpid() == self._owner:
            call(self._box.close())

    def run(
        self,
        args: Arguments,
        *,
        input: bytes | str = b"",  # noqa: A002
        check: bool = False,
        output_limit: int = OUTPUT_LIMIT,
        **options: Unpack[CommandOptions],
    ) -> Completed:
        """As `subprocess.run` with its output captured. A timeout or Ctrl-C kills all that it has started."""
        return self._call(self._box.run(args, input=input, check=check, output_limit=output_limit, **options))

    def spawn(
        self,
        args: Arguments,
        *,
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
        **options: Unpack[CommandOptions],
    ) -> Process:
        """As `subprocess.Popen`, but each stream is a pipe unless it is told otherwise."""
        return Process(self._call(self._box.spawn_piped(args, (stdin, stdout, stderr), options)))

    def read_file(self, path: Path, *, limit: int = OUTPUT_LIMIT) -> bytes:
        return self._call(self._box.read_file(path, limit=limit))

    def write_file(self, path: Path, data: bytes | str, *, mode: int = 0o666) -> None:
        self._call(self._box.write_file(path, data, mode=mode))

    def _call(self, job: Coroutine[Any, Any, Result]) -> Result:
        if os.getpid() != self._owner:
            job.close()
            raise LiteShieldError("this sandbox belongs to the process that made it", "make one in each process")
        return call(job)


def _abandon(box: AsyncSandbox, loop: asyncio.AbstractEventLoop, owner: int) -> None:
    if os.getpid() == owner and box.returncode is None:
        asyncio.run_coroutine_threadsafe(box.close(), loop)
