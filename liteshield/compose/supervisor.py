"""The process that keeps a composition running and answers the commands. It wakes only when something happens."""

import asyncio
import contextlib
import dataclasses
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Coroutine, Mapping
from typing import Any, BinaryIO

from liteshield import standard_streams
from liteshield.compose.definition import Definition, define, with_images
from liteshield.compose.group import Group
from liteshield.compose.journal import Journal, Watcher
from liteshield.compose.pipes import readable
from liteshield.compose.preflight import preflight
from liteshield.compose.settings import Settings
from liteshield.control import protocol
from liteshield.control.connection import admit
from liteshield.control.protocol import Message
from liteshield.errors import LiteShieldError
from liteshield.policy.composition import load_composition

_LONGEST_REQUEST = 4 << 20
_FAREWELL_SECONDS = 2.0


@dataclasses.dataclass
class _Call:
    request: Message
    watcher: Watcher
    reader: asyncio.StreamReader
    descriptors: list[int]

    async def hang_up(self) -> None:
        """Returns once the command has gone."""
        with contextlib.suppress(OSError):
            while await self.reader.read(4096):
                pass


class Supervisor:
    def __init__(self, settings: Settings, events: BinaryIO | None) -> None:
        self._settings = settings
        self._journal = Journal(settings.state, events, settings.audit)
        self._group = Group(settings, self._journal)
        self._turn = asyncio.Lock()
        self._ending = asyncio.Event()
        self._changes: set[asyncio.Task[Any]] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._failure: LiteShieldError | None = None

    async def run(
        self, definitions: Mapping[str, Definition], listener: socket.socket, owner: socket.socket, attached: bool
    ) -> None:
        """`owner` leads to `up`. The composition goes down if that hangs up while `attached`, or before it is ready."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._ending.set)
        reader, writer = await asyncio.open_unix_connection(sock=owner)
        watcher = Watcher(writer, statuses=True)
        self._journal.attend(self._end_without_logger)
        self._journal.watchers.add(watcher)
        if attached:
            self._journal.follow(watcher)
        owning = self._spawn(self._own(watcher, self._spawn(self._obey(reader)), definitions, attached))
        accepting = self._spawn(self._accept(listener))
        await self._ending.wait()

        for change in self._changes:
            change.cancel()
        async with self._turn:
            await self._group.stop_all()
        await owning
        accepting.cancel()
        self._journal.close()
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
        owner.send({"kind": "ready"})
        if attached:
            await self._all_finished()
            self._ending.set()
        elif not self._ending.is_set():
            obeying.cancel()
            self._journal.forget(owner)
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
        writers = [watcher.writer for watcher in self._journal.watchers]
        for watcher in self._journal.watchers:
            watcher.send({"kind": "down"})
            watcher.writer.transport.set_write_buffer_limits(0)
        # The connections close as this process ends, by which time the lock is free as well.
        with contextlib.suppress(TimeoutError):
            drained = asyncio.gather(*(writer.drain() for writer in writers), return_exceptions=True)
            await asyncio.wait_for(drained, _FAREWELL_SECONDS)

    def _spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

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

    async def _accept(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                await asyncio.sleep(1)  # Out of descriptors, which the commands that end give back.
            else:
                self._spawn(self._serve(connection))

    async def _serve(self, connection: socket.socket) -> None:
        with contextlib.ExitStack() as resources, contextlib.suppress(OSError, ValueError):
            resources.enter_context(connection)
            descriptors: list[int] = []
            for _ in admit(connection, descriptors):
                await readable(connection.fileno())
            for descriptor in descriptors:
                resources.callback(os.close, descriptor)
            reader, writer = await asyncio.open_unix_connection(sock=connection.dup(), limit=_LONGEST_REQUEST)
            resources.callback(writer.close)
            call = _Call(json.loads(await reader.readline()), Watcher(writer), reader, descriptors)
            self._journal.watchers.add(call.watcher)
            resources.callback(self._journal.forget, call.watcher)
            try:
                call.watcher.send({"kind": "done"} | (await self._answer(call) or {}))
            except LiteShieldError as error:
                call.watcher.send(protocol.error_notice(error))

    async def _answer(self, call: _Call) -> Message | None:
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
        return await handlers[call.request["command"]](call)

    def _watch_statuses(self, call: _Call) -> None:
        call.watcher.statuses = True
        for member in self._group.members.values():
            call.watcher.send({"kind": "known", "status": dataclasses.asdict(member.status)})

    async def _ps(self, _call: _Call) -> Message:
        members = self._group.members.values()
        return {"workloads": [dataclasses.asdict(member.status) | member.usage()._asdict() for member in members]}

    async def _up(self, call: _Call) -> None:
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

    async def _down(self, call: _Call) -> None:
        self._watch_statuses(call)
        self._ending.set()
        await asyncio.Future()

    async def _logs(self, call: _Call) -> None:
        call.watcher.only = {self._group.find(name).name for name in call.request["names"]}
        call.watcher.send({"kind": "following", "time": self._journal.follow(call.watcher)})
        await call.hang_up()

    async def _exec(self, call: _Call) -> Message:
        async def relay() -> None:
            with contextlib.suppress(OSError):
                while line := await call.reader.readline():
                    message = json.loads(line)
                    job.signal(message["signal"], message["whole_job"])
            job.signal(signal.SIGKILL)

        sandbox = self._group.find(call.request["name"]).running_sandbox()
        stdin, stdout, stderr = call.descriptors
        job = sandbox.join(call.request["words"], stdin, stdout, stderr, call.request["environment"])
        standard_streams.release(stdin, stdout, stderr)
        relaying = self._spawn(relay())
        await readable(job.exit_fd)
        relaying.cancel()
        return {"exit": job.close()}

    async def _kill(self, call: _Call) -> None:
        named = [self._group.find(name) for name in call.request["names"]]
        for sandbox in [member.running_sandbox() for member in named]:
            sandbox.signal(call.request["signal"])

    async def _restart(self, call: _Call) -> None:
        async def restart() -> None:
            self._watch_statuses(call)
            await self._group.restart(call.request["names"] or list(self._group.members))

        await self._change(restart())

    async def _reload(self, call: _Call) -> None:
        def report(name: str, action: str) -> None:
            self._journal.note(name, f"reload: {action}")
            call.watcher.send({"kind": "action", "workload": name, "text": action})

        async def reload() -> None:
            definitions = await self._load(call.request["file"])
            await asyncio.to_thread(preflight, definitions, self._group.definitions, self._settings)
            self._watch_statuses(call)
            await self._group.reload(definitions, report)

        await self._change(reload())

    async def _load(self, file: str) -> dict[str, Definition]:
        def load() -> dict[str, Definition]:
            composition = load_composition(file)
            definitions = define(composition, self._settings.state, self._settings.audit)
            return with_images(definitions, self._settings.host_user)

        return await asyncio.to_thread(load)
