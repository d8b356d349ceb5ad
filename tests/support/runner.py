"""Runs commands with a deadline, natively or behind a prefix such as a bundle's launcher."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from tests.support.identity import Identity

TIMEOUT = float(os.environ.get("STEP_TIMEOUT", "30"))
"""In seconds. An emulated machine needs more."""

Word = str | int | Path


@dataclass(frozen=True)
class Result:
    status: int
    """As a shell reports it: 128+N after signal N."""
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        """Standard output, from a command that must have succeeded."""
        assert self.status == 0, f"exit status {self.status}\n{self.stdout}\n{self.stderr}"
        return self.stdout


Comparison = Callable[..., Result]
"""The `same_as_native` fixture."""


def read_until(fd: int, marker: str) -> str:
    """Reads up to and including `marker`, and not a byte further."""
    seen = b""
    deadline = time.monotonic() + TIMEOUT
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    while not seen.endswith(marker.encode()):
        assert poller.poll(max(0, deadline - time.monotonic()) * 1000), f"timed out before {marker!r}: {seen!r}"
        byte = os.read(fd, 1)
        assert byte, f"output ended before {marker!r}: {seen!r}"
        seen += byte
    return _decode(seen)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.01)


def _decode(data: bytes | None) -> str:
    return (data or b"").decode(errors="backslashreplace")


@dataclass(frozen=True)
class Running:
    process: subprocess.Popen[bytes]

    @property
    def pid(self) -> int:
        return self.process.pid

    def read_until(self, marker: str) -> str:
        assert self.process.stdout
        return read_until(self.process.stdout.fileno(), marker)

    def send(self, text: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(text.encode())

    def finish(self, text: str | None = None, timeout: float = TIMEOUT) -> Result:
        """Sends `text`, closes standard input, and collects the output that `read_until` has not taken."""
        try:
            stdout, stderr = self.process.communicate(text.encode() if text else None, timeout)
        except subprocess.TimeoutExpired as expired:
            seen = f"{_decode(expired.stdout)}\n{_decode(expired.stderr)}"
            raise AssertionError(f"{self.process.args} still ran after {timeout} s:\n{seen}") from None
        code = self.process.returncode
        return Result(code if code >= 0 else 128 - code, _decode(stdout), _decode(stderr))


@dataclass(frozen=True)
class Runner:
    identity: Identity
    directory: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    prefix: tuple[Word, ...] = ()

    def with_environment(self, **variables: str) -> Self:
        return replace(self, environment={**self.environment, **variables})

    def with_prefix(self, *words: Word) -> Self:
        return replace(self, prefix=(*self.prefix, *words))

    @contextmanager
    def start(self, *command: Word, **options: Any) -> Iterator[Running]:
        """Starts a command in a session of its own, with pipes as its streams unless `options` for Popen differ."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(
            [str(word) for word in (*self.prefix, *command)],
            bufsize=0,
            cwd=self.directory,
            env=self.environment,
            umask=0o022,
            start_new_session=True,
            **self.identity.popen_options(),
            **streams | options,
        ) as process:
            try:
                yield Running(process)
            finally:
                # Until it is reaped, the group's ID cannot belong to anyone else.
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    _, stderr = process.communicate(timeout=TIMEOUT)
                    print(_decode(stderr), end="")

    def run(self, *command: Word, text: str | None = None, timeout: float = TIMEOUT, **options: Any) -> Result:
        """Runs a command to its end. Standard input is a pipe that holds `text`, or else /dev/null."""
        stdin = subprocess.DEVNULL if text is None else subprocess.PIPE
        with self.start(*command, **{"stdin": stdin} | options) as running:
            return running.finish(text, timeout)

    def shell(self, script: str, **options: Any) -> Result:
        return self.run("sh", "-c", script, **options)
