"""What `spawn` returns: a command with the manners of `asyncio.subprocess.Process`, or of `subprocess.Popen`."""

import asyncio
import contextlib
import signal
import subprocess
import threading
from collections.abc import Callable
from typing import IO, Self

from liteshield.api.loop import call, shared_loop
from liteshield.api.running import Spawned, denials_of
from liteshield.manager.commands.command import Denial


class _Handle:
    def __init__(self, spawned: Spawned) -> None:
        self.args = spawned.arguments
        self.pid = spawned.command.pid or 0
        """In the sandbox."""
        self._spawned = spawned
        self._command = spawned.command

    @property
    def returncode(self) -> int | None:
        return self._command.returncode

    @property
    def denials(self) -> list[Denial]:
        return denials_of(self._command)

    def send_signal(self, number: int) -> None:
        self._soon(self._command.send_signal, signal.Signals(number) if number < signal.SIGRTMIN else number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        """Also all that it has started."""
        self._soon(self._command.kill)

    def resize(self, rows: int, columns: int) -> None:
        self._soon(self._command.resize, rows, columns)

    def _soon(self, action: Callable[..., None], *arguments: object) -> None:
        action(*arguments)

    async def _finish(self) -> int:
        code = await self._spawned.wait()
        if self._command.has_timed_out:
            raise subprocess.TimeoutExpired(self.args, self._spawned.timeout or 0)
        return code


class AsyncProcess(_Handle):
    stdin: asyncio.StreamWriter | None = None
    stdout: asyncio.StreamReader | None = None
    stderr: asyncio.StreamReader | None = None

    @classmethod
    async def around(cls, spawned: Spawned) -> Self:
        loop, process = asyncio.get_running_loop(), cls(spawned)
        stdin, *outputs = spawned.pipes
        readers = [None if each is None else asyncio.StreamReader() for each in outputs]
        for descriptor, reader in zip(outputs, readers, strict=True):
            if descriptor is not None and reader:
                protocol = asyncio.StreamReaderProtocol(reader)
                await loop.connect_read_pipe(lambda made=protocol: made, open(descriptor, "rb", 0))  # type: ignore[misc]  # noqa: SIM115
        process.stdout, process.stderr = readers
        if stdin is not None:
            protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
            transport, _ = await loop.connect_write_pipe(lambda: protocol, open(stdin, "wb", 0))  # noqa: SIM115
            process.stdin = asyncio.StreamWriter(transport, protocol, None, loop)
        return process

    async def wait(self) -> int:
        return await self._finish()

    async def communicate(self, input: bytes = b"") -> tuple[bytes, bytes]:  # noqa: A002
        async def read(reader: asyncio.StreamReader | None) -> bytes:
            return await reader.read() if reader else b""

        if self.stdin:
            self.stdin.write(input)
            self.stdin.close()
        stdout, stderr = await asyncio.gather(read(self.stdout), read(self.stderr))
        await self.wait()
        return stdout, stderr


class Process(_Handle):
    def __init__(self, spawned: Spawned) -> None:
        super().__init__(spawned)
        stdin, stdout, stderr = spawned.pipes
        self.stdin: IO[bytes] | None = None if stdin is None else open(stdin, "wb")  # noqa: SIM115
        self.stdout: IO[bytes] | None = None if stdout is None else open(stdout, "rb")  # noqa: SIM115
        self.stderr: IO[bytes] | None = None if stderr is None else open(stderr, "rb")  # noqa: SIM115
        self._threads: list[threading.Thread] = []
        self._outputs = [b"", b""]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for stream in filter(None, (self.stdin, self.stdout, self.stderr)):
            with contextlib.suppress(BrokenPipeError):
                stream.close()
        self.wait()

    def poll(self) -> int | None:
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        """As in `subprocess`, this timeout leaves the command running."""
        try:
            return call(asyncio.wait_for(self._finish(), timeout))
        except TimeoutError:
            if self.returncode is not None:
                return call(self._finish())
            raise subprocess.TimeoutExpired(self.args, timeout or 0) from None

    def communicate(self, input: bytes = b"", timeout: float | None = None) -> tuple[bytes, bytes]:  # noqa: A002
        if not self._threads:
            jobs = (lambda: self._write(input), lambda: self._read(0, self.stdout), lambda: self._read(1, self.stderr))
            self._threads = [threading.Thread(target=job, daemon=True) for job in jobs]
            for thread in self._threads:
                thread.start()
        self.wait(timeout)
        for thread in self._threads:
            thread.join()
        return self._outputs[0], self._outputs[1]

    def _write(self, data: bytes) -> None:
        if self.stdin and not self.stdin.closed:
            with contextlib.suppress(BrokenPipeError), self.stdin:
                self.stdin.write(data)

    def _read(self, index: int, stream: IO[bytes] | None) -> None:
        if stream and not stream.closed:
            with stream:
                self._outputs[index] = stream.read()

    def _soon(self, action: Callable[..., None], *arguments: object) -> None:
        shared_loop().call_soon_threadsafe(action, *arguments)
