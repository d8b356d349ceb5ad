"""The process that keeps one named sandbox, and answers `exec`, `ps`, `logs` and `stop`. The sandbox ends with it."""

import asyncio
import contextlib
import fcntl
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

from liteshield.compiler.covering import cover
from liteshield.compiler.plan import Plan
from liteshield.compose.daemon import leave_caller
from liteshield.compose.log_router import LogRouter, Watcher
from liteshield.compose.state import State
from liteshield.errors import LiteShieldError, failing_as
from liteshield.launch import encode_launch
from liteshield.manager import protocol
from liteshield.manager.child import Streams
from liteshield.manager.client import Connection
from liteshield.manager.commands.attendance import Order
from liteshield.manager.commands.calls import Job, answer_exec
from liteshield.manager.commands.link import obstacle
from liteshield.manager.commands.server import CommandServer
from liteshield.manager.connection import listen
from liteshield.manager.protocol import Message
from liteshield.manager.server import Call, readable, serve, spawn
from liteshield.manager.standalone import start_standalone
from liteshield.manager.usage import measure
from liteshield.named import registry
from liteshield.system.process import fill_standard_streams

_FAREWELL_SECONDS = 2.0


class Launch(NamedTuple):
    name: str
    state: State
    plan: Plan
    encoded: bytes
    environment: Mapping[bytes, bytes]


def start_manager(name: str, plan: Plan, events: str | None, environment: Mapping[bytes, bytes]) -> Connection:
    """The answer has `exit` and `lines` if the sandbox could not start. The caller must have started no thread."""
    if (error := obstacle(plan)) and (plan.engine == "host" or not plan.command):
        raise error
    fill_standard_streams()
    state = registry.state_of(name)
    with failing_as(f"cannot use {state.path.parent}"):
        state.path.parent.mkdir(0o700, exist_ok=True)
    plan = cover(plan, str(state.path.parent), "the state of named sandboxes")
    launch = Launch(name, state, plan, encode_launch(plan, events), environment)
    if (lock := state.lock()) is None:
        raise registry.taken(name)
    with contextlib.ExitStack() as inherited:
        inherited.callback(os.close, lock)
        state.reset(lock, None, os.getcwd())
        listener = inherited.enter_context(listen(state.path))
        ours, caller = socket.socketpair()
        inherited.enter_context(caller)
        if os.fork() == 0:
            _manage(launch, lock, listener, caller)
    return Connection(ours)


def _manage(launch: Launch, lock: int, listener: socket.socket, caller: socket.socket) -> NoReturn:
    try:
        saver = [] if launch.plan.saver is None else [launch.plan.saver]
        leave_caller("liteshield-run", launch.state.crash_log, [lock, listener.fileno(), caller.fileno(), *saver])
        asyncio.new_event_loop().run_until_complete(_Manager(launch, lock).run(listener, caller))
    except LiteShieldError as error:
        caller.sendall(protocol.encode(protocol.error_notice(error)))
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(0)


class _Manager:
    def __init__(self, launch: Launch, lock: int) -> None:
        self._launch, self._lock = launch, lock
        self._router = LogRouter(launch.state, None, launch.plan.audit)
        self._pipes = contextlib.ExitStack()
        self._calls: set[asyncio.Task[object]] = set()
        self._ended: asyncio.Event = asyncio.Event()
        self._summary: Message = {
            "name": launch.name,
            "state": "running",
            "exit_code": None,
            "started": time.time(),
            "command": [word if isinstance(word, str) else "(secret)" for word in launch.plan.command],
            "ports": [str(port) for port, _ in launch.plan.publish],
            "changes": os.path.dirname(launch.plan.changes[0][1]) if launch.plan.changes else None,
        }

    async def run(self, listener: socket.socket, caller: socket.socket) -> None:
        name, state, plan, encoded, environment = self._launch
        self._router.begin(name)
        stdout, stderr = (self._pipes.enter_context(self._router.pipe(name, each)).writer for each in ("out", "err"))
        self._child, self._link = start_standalone(plan, encoded, stdout, stderr, environment)
        self._commands = CommandServer(self._link, stderr)
        self._router.attend(self._link.hang_up)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._child.signal, signal.SIGTERM)
        if is_ready := await self._await_start():
            registry.write_summary(state, self._summary)
            spawn(serve(listener, self._answer))
            self._tell(caller, {})
        await readable(self._child.exit_fd)
        self._summary["exit_code"] = self._child.close()
        self._commands.close()
        self._pipes.close()
        self._last_lines = self._router.recent(name)
        self._router.close()
        state.remove_socket()
        if is_ready:
            registry.write_summary(state, self._summary)
        else:
            state.remove()
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        self._tell(caller, {"exit": self._summary["exit_code"], "lines": self._last_lines})
        await self._take_leave()

    async def _await_start(self) -> bool:
        """The housekeeper's first frame says that it is ready. Only that it has come is looked at."""
        await readable(self._link.commands.fileno())
        try:
            return bool(self._link.commands.recv(1, socket.MSG_PEEK))
        except OSError:
            return False

    def _tell(self, caller: socket.socket, answer: Message) -> None:
        with contextlib.suppress(OSError), caller:
            caller.sendall(protocol.encode({"kind": "done", **answer}))

    async def _take_leave(self) -> None:
        self._ended.set()
        if self._calls:
            await asyncio.wait(self._calls, timeout=_FAREWELL_SECONDS)

    async def _answer(self, call: Call) -> Message | None:
        if task := asyncio.current_task():
            self._calls.add(task)
            task.add_done_callback(self._calls.discard)
        match call.request["command"]:
            case "exec":
                return await answer_exec(call, self._start_command)
            case "ps":
                usage = measure(self._child.pid, [])
                measured = {"pid": self._child.pid, "cpu_seconds": usage[0], "memory_bytes": usage[1]}
                return {"sandbox": self._summary | measured}
            case "logs":
                await self._follow(call)
                return None
            case "stop":
                return await self._stop(call.request["grace"])
        raise LiteShieldError("another version of LiteShield started this sandbox", "stop it, and start it again")

    def _start_command(self, order: Order, streams: Streams) -> Job:
        if self._summary["exit_code"] is not None:
            raise LiteShieldError(f"the sandbox {self._launch.name} has ended")
        if error := obstacle(self._launch.plan):
            raise error
        return self._commands.start(order, streams)

    async def _follow(self, call: Call) -> None:
        watcher = Watcher(call.writer)
        self._router.watchers.add(watcher)
        watcher.send({"kind": "following", "time": self._router.follow(watcher)})
        waits = [asyncio.ensure_future(each) for each in (call.hang_up(), self._ended.wait())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for each in waits:
            each.cancel()
        self._router.forget(watcher)

    async def _stop(self, grace: float) -> Message:
        self._child.signal(signal.SIGTERM)
        was_killed = False
        try:
            await asyncio.wait_for(self._ended.wait(), grace)
        except TimeoutError:
            was_killed = True
            self._link.hang_up()
            await self._ended.wait()
        return {"exit": self._summary["exit_code"], "lines": self._last_lines, "was_killed": was_killed}
