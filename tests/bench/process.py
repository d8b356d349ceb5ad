"""Starts processes, times them and makes sure that they end."""

import os
import select
import shlex
import signal
import subprocess
import tempfile
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from .errors import BenchError

TIMEOUT_SECONDS = 60

# Every platform gives its workload these variables.
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LC_ALL": "C"}


class Process:
    """A child in its own session, with both output streams collected in one file."""

    def __init__(self, command: Sequence[str], log: IO[bytes]) -> None:
        self._command = command
        self._log = log
        self._started = time.perf_counter()
        try:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=ENVIRONMENT,
                start_new_session=True,
            )
        except OSError as error:
            raise BenchError(f"cannot run {command[0]}: {error.strerror}") from error
        self.pid = self._child.pid
        # Popen.wait polls when it has a timeout, which would blur a start of a few milliseconds.
        self._pidfd = os.pidfd_open(self.pid)

    def output(self) -> str:
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def await_output(self, text: str, times: int = 1) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.output().count(text) < times:
            if self._ends_within(0.02) or time.monotonic() > deadline:
                raise self._error(f"never printed {text!r}")

    def send(self, data: bytes) -> None:
        assert self._child.stdin
        try:
            os.write(self._child.stdin.fileno(), data)
        except BrokenPipeError as error:
            raise self._error("ended early") from error

    def finish(self) -> float:
        """Ends the input, requires a clean exit, and returns the seconds since the start."""
        self._close_input()
        if not self._ends_within(TIMEOUT_SECONDS):
            raise self._error(f"did not end within {TIMEOUT_SECONDS} s")
        elapsed = time.perf_counter() - self._started
        if status := self._child.wait():
            raise self._error(f"ended with status {status}")
        return elapsed

    def stop(self) -> None:
        self._close_input()
        if self._child.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
        os.close(self._pidfd)

    def _close_input(self) -> None:
        if self._child.stdin:
            self._child.stdin.close()

    def _ends_within(self, seconds: float) -> bool:
        return bool(select.select([self._pidfd], [], [], seconds)[0])

    def _error(self, cause: str) -> BenchError:
        last_lines = self.output().splitlines()[-8:]
        return BenchError("\n".join([f"{textwrap.shorten(shlex.join(self._command), 400)} {cause}", *last_lines]))


@contextmanager
def start(command: Sequence[str]) -> Iterator[Process]:
    """Yields the running command, and kills it afterwards unless it has finished."""
    with tempfile.TemporaryFile("a+b") as log:
        process = Process(command, log)
        try:
            yield process
        finally:
            process.stop()


def run(command: Sequence[str]) -> str:
    """Returns the output of a command that must succeed."""
    with start(command) as process:
        process.finish()
        return process.output()
