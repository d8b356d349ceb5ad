"""Runs one command for `exec`, on its caller's standard streams, as if the program had them itself."""

import asyncio
import contextlib
import os
import signal
import stat
import termios
import tty
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from liteshield.errors import LiteShieldError
from liteshield.manager.child import Streams
from liteshield.manager.commands.command import Command, Notice
from liteshield.manager.commands.frames import Output, Reach, Request, Task, To
from liteshield.manager.commands.relay import copy_input, copy_output, write_all
from liteshield.manager.commands.session import Session
from liteshield.manager.server import spawn

EXIT_TIMED_OUT, EXIT_FAILED = 124, 125

_LAST_LINES_SECONDS = 0.2


@dataclass(frozen=True)
class Order:
    """What a caller asks for. It travels as JSON."""

    words: list[str]
    environment: dict[str, str | None] = field(default_factory=dict)
    workdir: str = ""
    timeout: float | None = None
    detach: bool = False
    terminal: bool = False
    """Standard input and output are a terminal that the command may have to itself."""
    task: int = Task.PROGRAM


class Attendance:
    def __init__(self, session: Session, order: Order, streams: Streams, log: int | None) -> None:
        """It takes `streams` over. `log` gets what is written once no caller is waiting for it."""
        self._session, self._order, self._streams, self._log = session, order, streams, log
        self._open = set(streams)
        self._command: Command | None = None
        self._speaking = asyncio.Lock()

    def take_signal(self, number: int, whole_job: bool) -> None:
        if not self._command:
            return
        if number == signal.SIGKILL:
            self._command.kill()
        elif number == signal.SIGWINCH and self._order.terminal:
            self._command.resize(*self._size())
        else:
            self._command.send_signal(number, Reach.GROUP if whole_job else Reach.PROCESS)

    async def run(self) -> int:
        """Returns the exit code, as a shell would."""
        try:
            request = self._request()
            self._command = command = self._session.start(request)
            command.kill_after(self._order.timeout)
            return await (self._detach if self._order.detach else self._attend)(command, request)
        except LiteShieldError as error:
            await self._say(str(error))
            return EXIT_FAILED
        finally:
            for descriptor in tuple(self._open):
                self._close(descriptor)

    def _request(self) -> Request:
        order, (stdin, stdout, stderr) = self._order, self._streams
        request = Request(order.words, order.environment, order.workdir, Task(order.task))
        errors = To.OUTPUT if os.path.sameopenfile(stdout, stderr) and not order.task else To.PIPE
        if order.terminal and not order.detach and os.isatty(stdin):
            return replace(request, connections=(To.TERMINAL, To.TERMINAL, errors), size=self._size())
        return replace(request, connections=(To.PIPE, To.PIPE, errors))

    async def _detach(self, command: Command, request: Request) -> int:
        command.feed(b"", is_last=True)
        for output in request.outputs:
            spawn(self._copy_to_log(command, output, ends=2))
        await command.started()
        if command.pid:
            return 0
        await command.ended()
        await self._say(*(notice.denial.message for notice in command.notices))
        return _exit_code(command)

    async def _attend(self, command: Command, request: Request) -> int:
        command.on_notice = self._show
        with self._raw() if Output.TERMINAL in request.outputs else contextlib.nullcontext():
            _, *failures = await asyncio.gather(
                self._copy_input(command, request),
                *(self._copy_output(command, request, each) for each in request.outputs),
            )
            await command.ended()
        await command.started()
        if error := next(filter(None, failures), None):
            raise LiteShieldError(f"cannot write the command's output: {error.strerror}")
        has_failed = command.returncode != 0
        await self._say(*(each.denial.message for each in command.notices if each.is_doubtful and has_failed))
        if command.has_timed_out:
            await self._say("liteshield: limit: the command timed out, and was killed with all that it had started")
            return EXIT_TIMED_OUT
        return _exit_code(command)

    async def _copy_input(self, command: Command, request: Request) -> None:
        await copy_input(self._streams.stdin, command)
        if Output.TERMINAL not in request.outputs:
            self._close(self._streams.stdin)

    async def _copy_output(self, command: Command, request: Request, output: Output) -> OSError | None:
        descriptor = self._streams.stderr if output is Output.ERROR else self._streams.stdout
        failure = await copy_output(command, output, descriptor)
        spawn(self._copy_to_log(command, output, ends=1))
        if output is Output.STANDARD:
            self._close(descriptor)
        if output is Output.ERROR or Output.ERROR not in request.outputs:
            await self._let_go_of_errors(command)
        return failure

    async def _let_go_of_errors(self, command: Command) -> None:
        """Many programs close the stream just before they exit, and LiteShield's last lines follow their end."""
        try:
            await asyncio.wait_for(command.ended(), _LAST_LINES_SECONDS)
        except TimeoutError:
            if stat.S_ISFIFO(os.fstat(self._streams.stderr).st_mode):
                self._close(self._streams.stderr)

    async def _copy_to_log(self, command: Command, output: Output, ends: int) -> None:
        # Each writer needs a number of its own, to wait for it in the event loop.
        log = None if self._log is None else os.dup(self._log)
        for _ in range(ends):
            await copy_output(command, output, log)
        if log is not None:
            os.close(log)

    def _show(self, notice: Notice) -> None:
        if not notice.is_doubtful:
            spawn(self._say(notice.denial.message))

    async def _say(self, *messages: str) -> None:
        """It returns once all earlier messages are written too."""
        await asyncio.sleep(0)
        async with self._speaking:
            if self._streams.stderr not in self._open or not any(messages):
                return
            text = "".join(f"{message}\n" for message in messages if message)
            text = text.replace("\n", "\r\n") if self._order.terminal and os.isatty(self._streams.stderr) else text
            errors = os.dup(self._streams.stderr)
            with contextlib.suppress(OSError):
                await write_all(errors, text.encode(errors="backslashreplace"))
            os.close(errors)

    def _size(self) -> tuple[int, int]:
        with contextlib.suppress(termios.error):
            return termios.tcgetwinsize(self._streams.stdin)
        return 0, 0

    @contextlib.contextmanager
    def _raw(self) -> Iterator[None]:
        """The sandbox's terminal does the editing and the echo."""
        modes = termios.tcgetattr(self._streams.stdin)
        tty.setraw(self._streams.stdin, termios.TCSANOW)
        try:
            yield
        finally:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(self._streams.stdin, termios.TCSANOW, modes)

    def _close(self, descriptor: int) -> None:
        self._open.remove(descriptor)
        os.close(descriptor)


def _exit_code(command: Command) -> int:
    code = command.returncode or 0
    return code if code >= 0 else 128 - code
