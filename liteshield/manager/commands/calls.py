"""The request `exec` on a manager's control socket."""

import contextlib
import json
import os
import signal
from collections.abc import Callable
from typing import Protocol

from liteshield import standard_streams
from liteshield.errors import LiteShieldError
from liteshield.manager.child import Streams
from liteshield.manager.commands.attendance import EXIT_FAILED, Order
from liteshield.manager.protocol import Message
from liteshield.manager.server import Call, readable, spawn
from liteshield.policy.values import parse_duration


class Job(Protocol):
    """A command inside a sandbox, or a sandbox that has joined another."""

    exit_fd: int

    def signal(self, number: int, whole_job: bool = False) -> None: ...

    def close(self) -> int: ...


def order_in(request: Message) -> Order:
    given = {
        key: request[key] for key in ("words", "environment", "workdir", "detach", "terminal", "task") if key in request
    }
    if (text := request.get("timeout")) is None:
        return Order(**given)
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise LiteShieldError(f"--timeout: {error.args[0]}", error.args[1]) from None
    if seconds <= 0:
        raise LiteShieldError("--timeout must be above 0", "leave it out to set no limit")
    return Order(**given, timeout=seconds)


async def answer_exec(call: Call, start: Callable[[Order, Streams], Job]) -> Message:
    """The caller sends its signals. If it hangs up, the command is killed."""

    async def relay() -> None:
        with contextlib.suppress(OSError):
            while line := await call.reader.readline():
                message = json.loads(line)
                job.signal(message["signal"], message["whole_job"])
        job.signal(signal.SIGKILL)

    streams = Streams(*call.descriptors)
    try:
        job = start(order_in(call.request), streams)
    except LiteShieldError as error:
        # The native client reads nothing but an exit code.
        os.write(streams.stderr, f"{error}\n".encode(errors="backslashreplace"))
        return {"exit": EXIT_FAILED}
    standard_streams.release(*streams)
    relaying = spawn(relay())
    await readable(job.exit_fd)
    relaying.cancel()
    return {"exit": job.close()}
