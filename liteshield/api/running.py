"""A command that a program has started in a sandbox, with pipes of the host for its streams."""

import asyncio
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import IO, Any, TypedDict

from liteshield.errors import printable
from liteshield.manager.commands.command import Command, Denial
from liteshield.manager.commands.frames import Output, Request, To
from liteshield.manager.commands.relay import copy_input, copy_output, write_all
from liteshield.manager.commands.session import Session
from liteshield.manager.server import spawn

Arguments = Sequence[str | bytes | os.PathLike[str]]
Stream = int | IO[Any]
"""`subprocess.PIPE`, `DEVNULL`, `STDOUT` for standard error, a descriptor or a file."""

_UNREAD_OUTPUT = 16 << 20
_SHOWN_ERRORS = 2000


class CommandOptions(TypedDict, total=False):
    env: Mapping[str, str | None]
    """Added to the sandbox's variables. None leaves one out."""
    cwd: str | os.PathLike[str]
    terminal: bool | tuple[int, int]
    """Gives it a terminal, of 24 rows and 80 columns or of these. All its output is then standard output."""
    timeout: float | None


class Completed(subprocess.CompletedProcess[bytes]):
    def __init__(self, args: Arguments, returncode: int, stdout: bytes, stderr: bytes, denials: list[Denial]) -> None:
        super().__init__(args, returncode, stdout, stderr)
        self.denials = denials

    def check_returncode(self) -> None:
        """The traceback also shows the end of standard error, and the denials."""
        try:
            super().check_returncode()
        except subprocess.CalledProcessError as error:
            lines = self.stderr[-_SHOWN_ERRORS:].decode(errors="backslashreplace").splitlines()
            for line in (*lines, *(line for each in self.denials for line in each.message.splitlines())):
                error.add_note(printable(line))
            raise


def request_for(arguments: Arguments, options: CommandOptions, merges_errors: bool = False) -> Request:
    if isinstance(arguments, str | bytes):
        raise TypeError('a command is a list of words, as in ["sh", "-c", "..."]')
    if unknown := options.keys() - CommandOptions.__optional_keys__:
        raise TypeError(f"a command has no keyword {min(unknown)!r}")
    words, directory = [*map(os.fsencode, arguments)], os.fsencode(options.get("cwd") or "")
    variables = options.get("env") or {}
    if terminal := options.get("terminal"):
        size = terminal if isinstance(terminal, tuple) else Request.size
        return Request(words, {"TERM": "xterm", **variables}, directory, connections=(To.TERMINAL,) * 3, size=size)
    return Request(words, variables, directory, connections=(To.PIPE, To.PIPE, To.OUTPUT if merges_errors else To.PIPE))


def denials_of(command: Command) -> list[Denial]:
    return [notice.denial for notice in command.notices if notice.denial.kind]


def cause_of_failed_start(command: Command) -> bytes:
    """What a shell would have put on standard error, for a program that could not be run."""
    messages = (notice.denial.message for notice in command.notices if not command.pid and not notice.denial.kind)
    return "".join(f"{message}\n" for message in messages).encode(errors="backslashreplace")


@dataclass
class Spawned:
    arguments: Arguments
    timeout: float | None
    command: Command
    pipes: list[int | None]
    """The caller's ends of the standard streams that are pipes."""
    _copies: list[asyncio.Task[OSError | None]]
    """To files of the caller's."""

    async def wait(self) -> int:
        await self.command.ended()
        if self._copies:
            await asyncio.wait(self._copies)
        if failure := next(filter(None, (copy.result() for copy in self._copies)), None):
            raise failure
        return self.command.returncode or 0


async def spawn_command(
    session: Session, arguments: Arguments, streams: Sequence[Stream], options: CommandOptions
) -> Spawned:
    request = request_for(arguments, options, merges_errors=streams[2] == subprocess.STDOUT)
    outputs = (
        {Output.TERMINAL: 1} if Output.TERMINAL in request.outputs else {each: each + 1 for each in request.outputs}
    )
    with ExitStack() as on_failure:
        ends = {number: _open(streams[number], number == 0, on_failure) for number in (0, *outputs.values())}
        command = session.start(request, _UNREAD_OUTPUT)
        on_failure.callback(command.kill)
        command.kill_after(options.get("timeout"))
        await command.started()
        on_failure.pop_all()
    spawn(_feed(ends[0][0], command))
    copies = {
        number: spawn(_drain(command, output, ends[number][0], has_errors=number == max(ends)))
        for output, number in outputs.items()
    }
    pipes = [ends[number][1] if number in ends else None for number in range(3)]
    waited_for = [task for number, task in copies.items() if pipes[number] is None]
    return Spawned(arguments, options.get("timeout"), command, pipes, waited_for)


def _open(stream: Stream, is_input: bool, on_failure: ExitStack) -> tuple[int | None, int | None]:
    """The descriptor that is copied from or to, and the caller's end if it is a new pipe."""
    if stream == subprocess.DEVNULL:
        return None, None
    if stream != subprocess.PIPE:
        copy = os.dup(stream if isinstance(stream, int) else stream.fileno())
        on_failure.callback(os.close, copy)
        return copy, None
    ours, theirs = os.pipe() if is_input else reversed(os.pipe())
    on_failure.callback(os.close, ours)
    on_failure.callback(os.close, theirs)
    os.set_blocking(ours, False)
    return ours, theirs


async def _feed(descriptor: int | None, command: Command) -> None:
    if descriptor is None:
        command.feed(b"", is_last=True)
        return
    try:
        await copy_input(descriptor, command)
    finally:
        os.close(descriptor)


async def _drain(command: Command, output: Output, descriptor: int | None, has_errors: bool) -> OSError | None:
    """Returns the failure to write, as `copy_output` does."""
    try:
        failure = await copy_output(command, output, descriptor)
        if descriptor is not None and has_errors and not command.pid:
            with suppress(OSError):
                await write_all(descriptor, cause_of_failed_start(command))
        return failure
    finally:
        command.take_all(output)
        if descriptor is not None:
            os.close(descriptor)
