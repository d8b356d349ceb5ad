"""One command inside a sandbox, as its manager sees it. It belongs to the event loop of its session."""

import asyncio
import collections
import os
import signal
from collections.abc import Callable
from typing import NamedTuple, Protocol

from liteshield.errors import LiteShieldError
from liteshield.manager.commands.frames import FIRST_CREDIT, LARGEST_PIPE, WINDOW_SIZE, Kind, Output, Reach

_MOST_MESSAGES = 200


class Denial(NamedTuple):
    """Something that the sandbox refused. The first four are those of an event."""

    kind: str
    target: str
    call: str
    process: str
    message: str
    """What `liteshield run` prints for it, with its hint."""


class Notice(NamedTuple):
    denial: Denial
    """Its `kind` is empty for any other message."""
    is_doubtful: bool
    """Programs try this in passing, so it is worth a word only if the command fails."""


class ForgedFrameError(Exception):
    """No honest runtime sends this."""


class Sender(Protocol):
    def __call__(self, kind: Kind, stream: int = 0, value: int = 0, payload: bytes | memoryview = b"") -> None: ...


class _Buffer:
    def __init__(self) -> None:
        self.pieces: collections.deque[bytes] = collections.deque()
        """An empty one stands where the command has ended."""
        self.size = 0
        self.credit = FIRST_CREDIT
        self.is_open = True
        self.is_wanted = True


class Command:
    def __init__(self, send: Sender, outputs: set[Output], window: int) -> None:
        """The command has to wait while `window` bytes of an output are unread."""
        self.pid: int | None = None
        """In the sandbox. It is 0 if the program could not be run."""
        self.status: int | None = None
        """As `wait` gives it."""
        self.failure: LiteShieldError | None = None
        self.is_lost = False
        """The sandbox has ended under it."""
        self.has_timed_out = False
        self.notices: list[Notice] = []
        self.on_notice: Callable[[Notice], None] = lambda _: None
        self._send = send
        self._window = window
        self._buffers = {output: _Buffer() for output in outputs}
        self._input = memoryview(b"")
        self._wanted = 0
        self._input_ends = self._input_is_closed = False
        self._waiters: list[asyncio.Future[None]] = []
        self._timer: asyncio.TimerHandle | None = None

    @property
    def returncode(self) -> int | None:
        """Negative for a signal, as in `subprocess`."""
        if self.status is None:
            return None
        return os.WEXITSTATUS(self.status) if os.WIFEXITED(self.status) else -os.WTERMSIG(self.status)

    @property
    def is_over(self) -> bool:
        """Nothing more will be heard of it."""
        return self.status is not None and not any(buffer.is_open for buffer in self._buffers.values())

    @property
    def is_full(self) -> bool:
        return any(buffer.size >= self._window for buffer in self._buffers.values())

    @property
    def takes_input(self) -> bool:
        return not self._input_is_closed and self.status is None

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            waiter = asyncio.get_running_loop().create_future()
            self._waiters = [*(each for each in self._waiters if not each.done()), waiter]
            await waiter

    async def started(self) -> None:
        await self.until(lambda: self.pid is not None)
        if self.failure:
            raise self.failure

    async def ended(self) -> None:
        await self.until(lambda: self.status is not None)

    def send_signal(self, number: int, reach: Reach = Reach.PROCESS) -> None:
        if self.status is None:
            self._send(Kind.SIGNAL, reach, number)

    def kill(self) -> None:
        """Also all that it has started."""
        self.send_signal(signal.SIGKILL, Reach.ALL)

    def kill_after(self, seconds: float | None) -> None:
        def time_out() -> None:
            self.has_timed_out = True
            self.kill()

        if seconds is not None:
            self._timer = asyncio.get_running_loop().call_later(seconds, time_out)

    def resize(self, rows: int, columns: int) -> None:
        self._send(Kind.RESIZE, payload=WINDOW_SIZE.pack(rows, columns, 0, 0))

    async def demand(self) -> int:
        """Waits until it has taken all its input and reads on. Returns how much it wants, or 0 if it never will."""
        await self.until(lambda: (self._wanted and not self._input) or not self.takes_input)
        return self._wanted if self.takes_input else 0

    def feed(self, data: bytes, is_last: bool) -> None:
        """After the first time, wait for `demand`."""
        self._input, self._input_ends = memoryview(data), is_last
        self._pass_input()

    async def read(self, output: Output) -> bytes:
        """Gives b"" where the command has ended. What follows, until the next b"", is from processes that it left."""
        buffer = self._buffers[output]
        await self.until(lambda: buffer.pieces or not buffer.is_open)
        piece = buffer.pieces.popleft() if buffer.pieces else b""
        buffer.size -= len(piece)
        self._give_credit(output)
        return piece

    def take_all(self, output: Output) -> bytes:
        """What has come so far. The rest is read and dropped, so that a daemon that it has left can go on."""
        if (buffer := self._buffers.get(output)) is None:
            return b""
        data = b"".join(buffer.pieces)
        buffer.pieces.clear()
        buffer.size, buffer.is_wanted = 0, False
        self._give_credit(output)
        return data

    def close_output(self, output: Output) -> None:
        """Its writers get EPIPE."""
        self.take_all(output)
        self._send(Kind.CLOSE, output)
        self._buffers[output].is_open = False

    def take_frame(self, kind: int, stream: int, value: int, payload: bytes) -> None:
        if kind == Kind.OUTPUT:
            self._take_output(stream, payload)
        elif kind == Kind.WANTS_INPUT:
            self._wanted, self._input_is_closed = max(value, 0), self._input_is_closed or value <= 0
            self._pass_input()
        elif kind == Kind.TOOK_INPUT:
            self._input = self._input[max(value, 0) :]
            self._pass_input()
        elif kind == Kind.STARTED and value < 0:
            hint = "raise the sandbox's limit on processes or open files, or let other commands end"
            self.failure = LiteShieldError(f"cannot start the command: {os.strerror(min(-value, 4095))}", hint)
            self.lose(False)
        elif kind == Kind.STARTED:
            self.pid = value
        elif kind == Kind.ENDED:
            self._end(value & 0xFFFF)
        else:
            raise ForgedFrameError
        self._wake()

    def take_notice(self, notice: Notice) -> None:
        is_known = any(notice.denial[:3] == each.denial[:3] for each in self.notices)
        if not is_known and len(self.notices) < _MOST_MESSAGES:
            self.notices.append(notice)
            self.on_notice(notice)

    def lose(self, with_sandbox: bool = True) -> None:
        self.is_lost = with_sandbox and self.status is None
        self._end(signal.SIGKILL)
        for buffer in self._buffers.values():
            buffer.is_open = False
        self._wake()

    def _end(self, status: int) -> None:
        if self.status is not None:
            return
        self.status, self.pid = status, self.pid or 0
        if self._timer:
            self._timer.cancel()
        for buffer in self._buffers.values():
            buffer.pieces.append(b"")

    def _take_output(self, stream: int, payload: bytes) -> None:
        if stream not in self._buffers:
            raise ForgedFrameError
        output = Output(stream)
        buffer = self._buffers[output]
        buffer.credit -= len(payload)
        if buffer.credit < -2 * LARGEST_PIPE:
            raise ForgedFrameError
        if not payload:
            buffer.is_open = False
        elif buffer.is_wanted:
            buffer.pieces.append(payload)
            buffer.size += len(payload)
        self._give_credit(output)

    def _give_credit(self, output: Output) -> None:
        buffer = self._buffers[output]
        if buffer.is_open and buffer.credit <= FIRST_CREDIT // 2 and buffer.size < self._window:
            self._send(Kind.CREDIT, output, FIRST_CREDIT - buffer.credit)
            buffer.credit = FIRST_CREDIT

    def _pass_input(self) -> None:
        if self._input_is_closed:
            return
        if self._input and self._wanted:
            self._send(Kind.INPUT, payload=self._input[: self._wanted])
            self._wanted = 0
        elif not self._input and self._input_ends:
            self._send(Kind.INPUT)
            self._input_is_closed = True

    def _wake(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
