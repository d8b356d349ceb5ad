"""The process that keeps a composition running and answers the commands. It wakes only when something happens."""

import asyncio
import contextlib
import dataclasses
import functools
import gc
import signal
import socket
import sys
import traceback
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from liteshield.compose.definition import Definition, define, hold_images, with_images
from liteshield.compose.events_file import EventsFile
from liteshield.compose.group import Group
from liteshield.compose.log_router import LogRouter, Watcher
from liteshield.compose.metrics import render_metrics
from liteshield.compose.metrics_endpoint import MetricsEndpoint
from liteshield.compose.one_off import OneOffs
from liteshield.compose.preflight import preflight
from liteshield.compose.scratch import clear_scratch
from liteshield.compose.settings import Settings
from liteshield.errors import LiteShieldError
from liteshield.manager import protocol
from liteshield.manager.child import Streams
from liteshield.manager.commands.attendance import Order
from liteshield.manager.commands.calls import Job, answer_exec
from liteshield.manager.protocol import Message
from liteshield.manager.sandbox import Sandbox
from liteshield.manager.server import Call, serve, spawn
from liteshield.policy.composition import Metrics, load_composition

_FAREWELL_SECONDS = 2.0


class Supervisor:
    def __init__(self, settings: Settings, events: EventsFile | None) -> None:
        self._settings = settings
        self._router = LogRouter(settings.state, events, settings.audit)
        self._group = Group(settings, self._router)
        self._one_offs = OneOffs(settings, self._router)
        self._endpoint = MetricsEndpoint(lambda: render_metrics(settings.name, self._group.members))
        self._turn = asyncio.Lock()
        self._ending = asyncio.Event()
        self._changes: set[asyncio.Task[Any]] = set()
        self._failure: LiteShieldError | None = None

    async def run(
        self, definitions: Mapping[str, Definition], listener: socket.socket, owner: socket.socket, attached: bool
    ) -> None:
        """`owner` leads to `up`. The composition goes down if that hangs up while `attached`, or before it is ready."""
        hold_images(definitions)
        # Changes take turns, and each further thread would keep a heap of its own.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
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
            await self._one_offs.kill_all()
            await self._group.stop_all()
            await self._endpoint.move_to(None)
        self._group.changed.set()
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
        async def start() -> None:
            await self._endpoint.move_to(self._settings.metrics)
            await self._group.start_all(definitions)

        try:
            await self._change(start())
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
                if self._ending.is_set() or self._group.has_finished:
                    return
                self._group.changed.clear()
            await self._group.changed.wait()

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
        gc.collect()  # What it has replaced is old, and Python seldom looks at old objects.
        if task.cancelled():
            raise self._failure or LiteShieldError(f"{self._settings.name} was taken down meanwhile")
        if (error := task.exception()) and not isinstance(error, LiteShieldError):
            traceback.print_exception(error)
            raise LiteShieldError(f"the supervisor failed: {error}", f"see {self._settings.state.crash_log}")
        task.result()

    async def _answer(self, call: Call) -> Message | None:
        command = call.request["command"]
        if call.request["version"] != protocol.version_of(command) and command != "down":
            raise LiteShieldError("another version of LiteShield started this composition", "run `down`, then `up`")
        handlers: dict[str, Callable[[Call, Watcher], Awaitable[Message | None]]] = {
            "ps": self._ps,
            "metrics": self._metrics,
            "run": self._run,
            "up": self._up,
            "down": self._down,
            "logs": self._logs,
            "exec": self._exec,
            "kill": self._kill,
            "stop": functools.partial(self._act, self._group.stop),
            "start": functools.partial(self._act, self._group.start),
            "restart": functools.partial(self._act, self._group.restart),
            "reload": self._reload,
        }
        watcher = Watcher(call.writer)
        self._router.watchers.add(watcher)
        try:
            return await handlers[command](call, watcher)
        finally:
            # The command's caller may read the logs next.
            self._router.flush()
            self._router.forget(watcher)

    def _watch_statuses(self, watcher: Watcher) -> None:
        watcher.statuses = True
        for member in self._group.members:
            watcher.send({"kind": "known", "status": dataclasses.asdict(member.status)})

    async def _ps(self, _call: Call, _watcher: Watcher) -> Message:
        metrics = self._endpoint.metrics
        rows = [member.row() for member in self._group.members]
        return {"workloads": rows, "metrics_port": metrics and metrics.endpoint.port}

    async def _metrics(self, _call: Call, _watcher: Watcher) -> Message:
        return {"text": render_metrics(self._settings.name, self._group.members)}

    async def _run(self, call: Call, _watcher: Watcher) -> Message:
        if self._ending.is_set():
            raise LiteShieldError(f"{self._settings.name} is being taken down")
        return await self._one_offs.run(call, self._group.find(call.request["name"]).definition)

    async def _up(self, call: Call, _watcher: Watcher) -> None:
        async def confirm() -> None:
            name = self._settings.name
            for option, value in self._settings.options.items():
                if call.request["options"][option] != value:
                    message = f"{name} is already up, with another setting of {option}"
                    raise LiteShieldError(message, "run `compose down` first")
            definitions, metrics = await self._load(call.request["file"])
            different = self._group.differences(definitions)
            different += ["`metrics`"] if self._endpoint.differs_from(metrics) else []
            if different:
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
        watcher.only = set(call.request["names"])
        watcher.send({"kind": "following", "time": self._router.follow(watcher)})
        await call.hang_up()

    async def _exec(self, call: Call, _watcher: Watcher) -> Message:
        def start(order: Order, streams: Streams) -> Job:
            sandbox = self._running(call.request["name"])[0]
            return sandbox.execute(order, streams, call.request.get("separate", False))

        return await answer_exec(call, start)

    async def _kill(self, call: Call, _watcher: Watcher) -> None:
        for sandbox in [each for name in call.request["names"] for each in self._running(name)]:
            sandbox.signal(call.request["signal"])

    def _running(self, name: str) -> list[Sandbox]:
        """At least one, and those that are ready first."""
        members = sorted(self._group.find_members(name), key=lambda member: not member.is_ready())
        running = [member for member in members if member.is_running]
        return [member.running_sandbox() for member in running or members]

    async def _act(self, action: Callable[[Collection[str]], Awaitable[None]], call: Call, watcher: Watcher) -> None:
        async def act() -> None:
            self._watch_statuses(watcher)
            await action(call.request["names"] or list(self._group.workloads))

        await self._change(act())

    async def _reload(self, call: Call, watcher: Watcher) -> None:
        def report(name: str, action: str) -> None:
            workload = self._group.workloads.get(name)
            for noted in [member.name for member in workload.members] if workload else [name]:
                self._router.note(noted, f"reload: {action}")
            watcher.send({"kind": "action", "workload": name, "text": action})

        async def reload() -> None:
            definitions, metrics = await self._load(call.request["file"])
            hold_images(definitions)
            await asyncio.to_thread(preflight, definitions, self._group.definitions, self._settings)
            self._watch_statuses(watcher)
            previous = self._endpoint.metrics
            if self._endpoint.differs_from(metrics):
                text = f"served at {metrics.endpoint}" if metrics else "no longer served"
                watcher.send({"kind": "action", "workload": "metrics", "text": text})
            try:
                await self._endpoint.move_to(metrics)
                await self._group.reload(definitions, report, call.request.get("skips_jobs", False))
            except LiteShieldError:
                await self._endpoint.move_to(previous)
                raise

        await self._change(reload())

    async def _load(self, file: str) -> tuple[dict[str, Definition], Metrics | None]:
        def load() -> tuple[dict[str, Definition], Metrics | None]:
            composition = load_composition(file)
            definitions = define(composition, self._settings.state, self._settings.audit)
            return with_images(definitions, self._settings.host_user), composition.metrics

        return await asyncio.to_thread(load)
