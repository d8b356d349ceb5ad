"""A sandbox that lives as long as a program wants it, for asyncio."""

import asyncio
import contextlib
import errno
import io
import os
import re
import signal
import stat
import subprocess
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self, Unpack

from liteshield.api.options import Launch, Options, Path, launch_for, run_options
from liteshield.api.processes import AsyncProcess
from liteshield.api.running import (
    Arguments,
    CommandOptions,
    Completed,
    Spawned,
    Stream,
    cause_of_failed_start,
    denials_of,
    request_for,
    spawn_command,
)
from liteshield.errors import LiteShieldError
from liteshield.manager.child import Child
from liteshield.manager.commands import archive
from liteshield.manager.commands.command import Command, Denial, Notice
from liteshield.manager.commands.frames import Output, Request, Task
from liteshield.manager.commands.link import Link
from liteshield.manager.commands.session import Session
from liteshield.manager.server import readable, spawn
from liteshield.manager.standalone import start_standalone

if TYPE_CHECKING:
    from liteshield.changes import Changes

OUTPUT_LIMIT = 256 << 20

_LOG_BYTES = 64 << 10
_MOST_DENIALS = 1000
_DELIVERY_SECONDS = 5.0
_LAST_WORDS = re.compile(r"^liteshield: (?:error|limit): (.*)(?:\n  hint: (.*))?", re.MULTILINE)


class AsyncSandbox:
    """Use it with `async with`, or await `start` and `close`. It belongs to the event loop that started it."""

    def __init__(self, policy: Path | Sequence[Path] = "base", **options: Unpack[Options]) -> None:
        self.ports: dict[int, int] = {}
        """The host's port for each that is published."""
        self.returncode: int | None = None
        """Once it has ended, the exit code that `liteshield run` would have."""
        self._options = run_options(policy, options)
        self._changes = self._options.changes and os.path.abspath(self._options.changes)
        self._denials: dict[tuple[str, ...], Denial] = {}
        self._log = b""
        self._session: Session | None = None
        self._life: asyncio.Task[None] | None = None
        self._child: Child | None = None

    @property
    def denials(self) -> list[Denial]:
        """The first 1,000 different ones, whichever process has met them."""
        return list(self._denials.values())

    @property
    def log(self) -> bytes:
        """The last 64 KiB of LiteShield's messages, and of the output of the sandbox's own `command`."""
        return self._log

    @property
    def changes(self) -> "Changes":
        """What has been written to its overlays. It can be listed while the sandbox runs, and applied afterwards."""
        from liteshield.changes import Changes

        if not self._changes:
            raise LiteShieldError("this sandbox keeps no changes", 'give it a folder for them, as in changes="../out"')
        return Changes(self._changes)

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(self) -> Self:
        with contextlib.ExitStack() as held:
            # It may fetch and unpack an image.
            await self.launch(await asyncio.to_thread(held.enter_context, self.prepare()))
        return self

    def prepare(self) -> contextlib.AbstractContextManager[Launch]:
        """The first half of `start`, which blocks."""
        return launch_for(self._options)

    async def launch(self, launch: Launch) -> None:
        """The second half."""
        if self._life:
            raise LiteShieldError("this sandbox has been started before", "make a new one")
        reader, writer = os.pipe()
        try:
            self._child, link = start_standalone(launch.plan, launch.encoded, writer, writer, launch.environment)
        except BaseException:
            os.close(reader)
            raise
        finally:
            os.close(writer)
        self.ports = {port.port: port.host_port for port, _ in launch.plan.publish}
        self._session = Session(link.commands, link.notices)
        self._session.on_notice = self._note
        self._life = spawn(self._live(self._child, link, self._session, reader))
        try:
            if not await self._session.ready():
                raise await self._ending("the sandbox could not start")
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Kills all its processes, and returns once nothing of it is left."""
        if not (self._life and self._session and self._child):
            return
        self._session.close()
        if not (await asyncio.wait([self._life], timeout=_DELIVERY_SECONDS))[0]:
            self._child.signal(signal.SIGTERM)  # It gives up on clients that do not read what they were sent.
            await asyncio.wait([self._life])

    async def run(
        self,
        args: Arguments,
        *,
        input: bytes | str = b"",  # noqa: A002
        check: bool = False,
        output_limit: int = OUTPUT_LIMIT,
        **options: Unpack[CommandOptions],
    ) -> Completed:
        """As `subprocess.run` with its output captured. A timeout or a cancellation kills all that it has started."""
        request, timeout = request_for(args, options), options.get("timeout")
        command, stdout, stderr = await self._complete(request, _encoded(input), output_limit, timeout)
        if command.has_timed_out:
            raise subprocess.TimeoutExpired(args, timeout or 0, stdout, stderr)
        stderr += cause_of_failed_start(command)
        done = Completed(args, command.returncode or 0, stdout, stderr, denials_of(command))
        if check:
            done.check_returncode()
        return done

    async def spawn(
        self,
        args: Arguments,
        *,
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
        **options: Unpack[CommandOptions],
    ) -> AsyncProcess:
        """As `asyncio.create_subprocess_exec`, but each stream is a pipe unless it is told otherwise."""
        return await AsyncProcess.around(await self.spawn_piped(args, (stdin, stdout, stderr), options))

    async def spawn_piped(self, args: Arguments, streams: Sequence[Stream], options: CommandOptions) -> Spawned:
        return await spawn_command(await self._running(), args, streams, options)

    async def read_file(self, path: Path, *, limit: int = OUTPUT_LIMIT) -> bytes:
        """Raises `OSError` as `open` would in the sandbox."""
        request = Request([os.fsencode(path), "follow"], task=Task.PACK)
        stream = io.BytesIO(await self._copy(request, b"", limit + limit // 1000 + 1000))
        with contextlib.suppress(archive.CutShortError):
            if stat.S_ISREG(mode := archive.read_header(stream).mode):
                if len(data := b"".join(archive.read_pieces(stream))) > limit:
                    raise LiteShieldError(f"the file has over {limit:,} bytes", "raise `limit`")
                return data
            raise archive.failure(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL, b"", os.fspath(path))
        raise archive.failure(errno.EIO, b"", os.fspath(path))

    async def write_file(self, path: Path, data: bytes | str, *, mode: int = 0o666) -> None:
        """Makes the folders on the way. A new file gets `mode`, less the umask. Text is written as UTF-8."""
        packed = archive.of_bytes(_encoded(data), stat.S_IMODE(mode))
        await self._copy(Request([os.fsencode(path)], task=Task.UNPACK), packed, OUTPUT_LIMIT)

    async def _copy(self, request: Request, packed: bytes, limit: int) -> bytes:
        command, stdout, stderr = await self._complete(request, packed, limit, None)
        if command.returncode:
            raise archive.failure(command.returncode, stderr, os.fsdecode(request.words[0]))
        return stdout

    async def _complete(
        self, request: Request, data: bytes, limit: int, timeout: float | None
    ) -> tuple[Command, bytes, bytes]:
        pending = data if isinstance(data, bytes) else memoryview(data).tobytes()
        command = (await self._running()).start(request, limit + 1)
        try:
            command.kill_after(timeout)
            command.feed(pending, is_last=True)
            await command.until(lambda: command.status is not None or command.is_full)
            is_full = command.is_full
        finally:
            command.kill()
            standard, error, terminal = map(command.take_all, Output)
        await command.ended()
        await command.started()
        if command.is_lost:
            raise await self._ending("the sandbox ended while the command ran")
        if is_full:
            message = f"the command was killed, because its output passed {limit:,} bytes"
            raise LiteShieldError(message, "raise the limit, or read it as it comes with `spawn`")
        return command, standard + terminal, error

    async def _running(self) -> Session:
        if not self._session:
            raise LiteShieldError("the sandbox has not been started", "use it with `async with`, or await `start`")
        if self._session.is_closed:
            raise await self._ending("the sandbox has ended")
        return self._session

    async def _ending(self, what: str) -> LiteShieldError:
        await self.close()
        if said := _LAST_WORDS.findall(self._log.decode(errors="backslashreplace")):
            return LiteShieldError(f"{what}: {said[-1][0]}", said[-1][1])
        return LiteShieldError(f"{what}, with the exit code {self.returncode}", "see its `log`")

    def _note(self, notice: Notice) -> None:
        if notice.denial.kind and len(self._denials) < _MOST_DENIALS:
            self._denials.setdefault(notice.denial[:3], notice.denial)

    def _read_log(self, reader: int) -> bool:
        try:
            data = os.read(reader, _LOG_BYTES)
        except BlockingIOError:
            return False
        self._log = (self._log + data)[-_LOG_BYTES:]
        if not data:
            asyncio.get_running_loop().remove_reader(reader)
        return bool(data)

    async def _live(self, child: Child, link: Link, session: Session, reader: int) -> None:
        loop = asyncio.get_running_loop()
        os.set_blocking(reader, False)
        loop.add_reader(reader, self._read_log, reader)
        try:
            await readable(child.exit_fd)
            self._read_log(reader)
        finally:
            session.close()
            self.returncode = child.close()
            link.close()
            loop.remove_reader(reader)
            os.close(reader)


def _encoded(data: bytes | str) -> bytes:
    return data.encode() if isinstance(data, str) else data
