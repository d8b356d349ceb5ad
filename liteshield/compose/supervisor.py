"""The process that keeps a composition running and answers the commands. It wakes only when something happens."""

import asyncio
import contextlib
import dataclasses
import signal
import socket
import sys
import traceback
from collections.abc import Coroutine, Mapping
from typing import Any, BinaryIO

from liteshield.compose.definition import Definition, define, hold_images, with_images
from liteshield.compose.group import Group
from liteshield.compose.log_router import LogRouter, Watcher
from liteshield.compose.preflight import preflight
from liteshield.compose.scratch import clear_scratch
from liteshield.compose.settings import Settings
from liteshield.errors import LiteShieldError
from liteshield.manager import protocol
from liteshield.manager.child import Streams
from liteshield.manager.commands.attendance import Order
from liteshield.manager.commands.calls import Job, answer_exec
from liteshield.manager.protocol import Message
from liteshield.manager.server import Call, serve, spawn
from liteshield.policy.composition import load_composition

_FAREWELL_SECONDS = 2.0


class Supervisor:
    def __init__(self, settings: Settings, events: BinaryIO | None) -> None:
        self._settings = settings
        self._router = LogRouter(settings.state, events, settings.audit)
        self._group = Group(settings, self._router)
        self._turn = asyncio.Lock()
        self._ending = asyncio.Event()
        self._changes: set[asyncio.Task[Any]] = set()
        self._failure: LiteShieldError | None = None

    async def run(
        self, definitions: Mapping[str, Definition], listener: socket.socket, owner: socket.socket, attached: bool
    ) -> None:
        """`owner` leads to `up`. The composition goes down if that hangs up while `attached`, or before it is ready."""
        hold_images(definitions)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._ending.set)
        reader, writer = await asyncio.open_unix_connection(sock=owner)
        watcher = Watcher(writer, statuses=True)
        self._router.attend(self._end_without_logger)
        self._router.watchers.add(watcher)
        if attached:
            self._router.follow(watcher)
        owning = spawn(self._own(watcher, spawn(self._obey(reader)), definitions, attached))
        accepting = spawn(serve(listener, self._answer))
        await self._ending.wait()

        for change in self._changes:
            change.cancel()
        async with self._turn:
            await self._group.stop_all()
        await owning
        accepting.cancel()
        with contextlib.suppress(LiteShieldError):  # Each workload's log has said what it left.
            clear_scratch(self._settings.state)
        self._router.close()
        self._settings.state.remove_socket()
        # Only now that all is undone, so that a failed `up` leaves nothing behind when it returns.
        if self._failure:
            watcher.send(protocol.error_notice(self._failure))
        await self._take_leave()

    def _end_without_logger(self) -> None:
        self._failure = LiteShieldError("the logger has ended, so the composition was taken down", "run `compose up`")
        sys.stderr.write(f"{self._failure}\n")
        sys.stderr.flush()
        self._ending.set()

    async def _own(
        self, owner: Watcher, obeying: asyncio.Task[None], definitions: Mapping[str, Definition], attached: bool
    ) -> None:
        try:
            await self._change(self._group.start_all(definitions))
        except LiteShieldError as error:
            self._failure = error
            self._ending.set()
            return
        self._router.flush()
        owner.send({"kind": "ready"})
        if attached:
            await self._all_finished()
            self._ending.set()
        elif not self._ending.is_set():
            obeying.cancel()
            self._router.forget(owner)
            owner.send({"kind": "done"})
            owner.writer.close()

    async def _obey(self, owner: asyncio.StreamReader) -> None:
        """`up` sends a line each time that it is interrupted. The second ends the grace that workloads have."""
        try:
            await owner.readline()
            self._ending.set()
            if await owner.readline():
                self._group.kill_all()
        except OSError:
            self._ending.set()

    async def _all_finished(self) -> None:
        while True:
            async with self._turn:
                active = next((member for member in self._group.members.values() if member.is_active), None)
            if active is None:
                return
            await active.until_ended()

    async def _take_leave(self) -> None:
        writers = [watcher.writer for watcher in self._router.watchers]
        for watcher in self._router.watchers:
            watcher.send({"kind": "down"})
            watcher.writer.transport.set_write_buffer_limits(0)
        # The connections close as this process ends, by which time the lock is free as well.
        with contextlib.suppress(TimeoutError):
            drained = asyncio.gather(*(writer.drain() for writer in writers), return_exceptions=True)
            await asyncio.wait_for(drained, _FAREWELL_SECONDS)

    async def _change(self, job: Coroutine[Any, Any, None]) -> None:
        """Runs `job` in its turn. `down` cuts it short, and the end of the command that asked does not."""

        async def in_turn() -> None:
            async with self._turn:
                if self._ending.is_set():
                    raise asyncio.CancelledError
                await job

        task = asyncio.create_task(in_turn())
        self._changes.add(task)
        await asyncio.wait([task])
        self._changes.discard(task)
        job.close()
        if task.cancelled():
            raise self._failure or LiteShieldError(f"{self._settings.name} was taken down meanwhile")
        if (error := task.exception()) and not isinstance(error, LiteShieldError):
            traceback.print_exception(error)
            raise LiteShieldError(f"the supervisor failed: {error}", f"see {self._settings.state.crash_log}")
        task.result()

    async def _answer(self, call: Call) -> Message | None:
        if call.request["version"] != protocol.VERSION and call.request["command"] != "down":
            raise LiteShieldError("another version of LiteShield started this composition", "run `down`, then `up`")
        handlers = {
            "ps": self._ps,
            "up": self._up,
            "down": self._down,
            "logs": self._logs,
            "exec": self._exec,
            "kill": self._kill,
            "restart": self._restart,
            "reload": self._reload,
        }
        watcher = Watcher(call.writer)
        self._router.watchers.add(watcher)
        try:
            return await handlers[call.request["command"]](call, watcher)
        finally:
            # The command's caller may read the logs next.
            self._router.flush()
            self._router.forget(watcher)

    def _watch_statuses(self, watcher: Watcher) -> None:
        watcher.statuses = True
        for member in self._group.members.values():
            watcher.send({"kind": "known", "status": dataclasses.asdict(member.status)})

    async def _ps(self, _call: Call, _watcher: Watcher) -> Message:
        members = self._group.members.values()
        return {"workloads": [dataclasses.asdict(member.status) | member.usage()._asdict() for member in members]}

    async def _up(self, call: Call, _watcher: Watcher) -> None:
        async def confirm() -> None:
            name = self._settings.name
            for option, value in self._settings.options.items():
                if call.request["options"][option] != value:
                    message = f"{name} is already up, with another setting of {option}"
                    raise LiteShieldError(message, "run `compose down` first")
            if different := self._group.differences(await self._load(call.request["file"])):
                message = f"{name} is already up, with another definition of {', '.join(different)}"
                raise LiteShieldError(message, "apply the file with `compose reload`; nothing was changed")
            await self._group.until_ready()

        if self._ending.is_set():
            await asyncio.Future()  # The command tries again once this process has ended.
        await self._change(confirm())

    async def _down(self, _call: Call, watcher: Watcher) -> None:
        self._watch_statuses(watcher)
        self._ending.set()
        await asyncio.Future()

    async def _logs(self, call: Call, watcher: Watcher) -> None:
        watcher.only = {self._group.find(name).name for name in call.request["names"]}
        watcher.send({"kind": "following", "time": self._router.follow(watcher)})
        await call.hang_up()

    async def _exec(self, call: Call, _watcher: Watcher) -> Message:
        def start(order: Order, streams: Streams) -> Job:
            sandbox = self._group.find(call.request["name"]).running_sandbox()
            return sandbox.execute(order, streams, call.request.get("separate", False))

        return await answer_exec(call, start)

    async def _kill(self, call: Call, _watcher: Watcher) -> None:
        named = [self._group.find(name) for name in call.request["names"]]
        for sandbox in [member.running_sandbox() for member in named]:
            sandbox.signal(call.request["signal"])

    async def _restart(self, call: Call, watcher: Watcher) -> None:
        async def restart() -> None:
            self._watch_statuses(watcher)
            await self._group.restart(call.request["names"] or list(self._group.members))

        await self._change(restart())

    async def _reload(self, call: Call, watcher: Watcher) -> None:
        def report(name: str, action: str) -> None:
            self._router.note(name, f"reload: {action}")
            watcher.send({"kind": "action", "workload": name, "text": action})

        async def reload() -> None:
            definitions = await self._load(call.request["file"])
            hold_images(definitions)
            await asyncio.to_thread(preflight, definitions, self._group.definitions, self._settings)
            self._watch_statuses(watcher)
            await self._group.reload(definitions, report)

        await self._change(reload())

    async def _load(self, file: str) -> dict[str, Definition]:
        def load() -> dict[str, Definition]:
            composition = load_composition(file)
            definitions = define(composition, self._settings.state, self._settings.audit)
            return with_images(definitions, self._settings.host_user)

        return await asyncio.to_thread(load)
