"""`compose run`: one more sandbox under a workload's policy, for one command. It gets no clients."""

import asyncio
import contextlib
import functools
import os
import signal
from dataclasses import replace

from liteshield.compiler.peer_sockets import with_peer_socket
from liteshield.compiler.plan import Limit, Plan
from liteshield.compose.definition import Definition
from liteshield.compose.listeners import own_peer_socket
from liteshield.compose.log_router import LogRouter
from liteshield.compose.scratch import scratch_folders
from liteshield.compose.settings import Settings
from liteshield.errors import Origin
from liteshield.manager.child import Streams
from liteshield.manager.commands.attendance import Order
from liteshield.manager.commands.calls import Job, answer_exec
from liteshield.manager.protocol import Message
from liteshield.manager.sandbox import Reception, Sandbox
from liteshield.manager.server import Call
from liteshield.policy.destinations import Destination

_LAST_PORT = 65535
_LONGEST_STEM = 60
"""A host name has up to 64 characters."""


class _SandboxJob:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self.exit_fd = sandbox.exit_fd

    def signal(self, number: int, whole_job: bool = False) -> None:
        self._sandbox.signal(number, whole_job)

    def close(self) -> int:
        return self._sandbox.close().exit


class OneOffs:
    def __init__(self, settings: Settings, router: LogRouter) -> None:
        self._settings = settings
        self._router = router
        self._running: set[asyncio.Task[Message]] = set()

    async def run(self, call: Call, definition: Definition) -> Message:
        task = asyncio.create_task(self._run(call, definition))
        self._running.add(task)
        await asyncio.wait([task])
        self._running.discard(task)
        return {"exit": 128 + signal.SIGKILL} if task.cancelled() else task.result()

    async def kill_all(self) -> None:
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running)

    async def _run(self, call: Call, definition: Definition) -> Message:
        def start(order: Order, streams: Streams) -> Job:
            plan = _plan_for(order, _reaching_its_workload(definition))
            sandbox = Sandbox(
                plan, *streams, settings.environment, events, settings.host_user, scratch, reception=Reception(number)
            )
            resources.callback(sandbox.close)
            return _SandboxJob(sandbox)

        settings, note = self._settings, functools.partial(self._router.note, definition.replica_name(1))
        async with contextlib.AsyncExitStack() as resources:
            number = resources.enter_context(own_peer_socket(settings.state))
            folders = scratch_folders(definition.plan, number, settings.state, settings.host_user, note)
            scratch = await resources.enter_async_context(folders)
            events = resources.enter_context(self._router.events(definition.replica_name(1)))
            return await answer_exec(call, start)


def _reaching_its_workload(definition: Definition) -> Plan:
    """The workload's name leads to the sandboxes that serve under it, as it does inside them, without a rule."""
    plan, name = definition.plan, definition.name
    peer_socket = plan.peer_socket
    assert peer_socket
    rule = Destination("name", name, 1, _LAST_PORT), definition.origin
    hostname = f"{name[:_LONGEST_STEM]}.run" if plan.hostname == name else plan.hostname
    plan = replace(plan, hostname=hostname, egress=(*plan.egress, rule))
    return with_peer_socket(plan, peer_socket.directory, name, dict(peer_socket.peers))


def _plan_for(order: Order, plan: Plan) -> Plan:
    secret = {each.variable for each in plan.secrets}
    given = {name: value for name, value in order.environment.items() if value is not None and name not in secret}
    limits = {limit.name: limit for limit in plan.limits}
    if order.timeout:
        limits["timeout"] = Limit("timeout", order.timeout, Origin.of_flag("--timeout"))
    return replace(
        plan,
        command=tuple(order.words) or plan.command,
        environment=tuple((dict(plan.environment) | given).items()),
        workdir=os.path.normpath(os.path.join(plan.workdir, order.workdir)),
        limits=tuple(limits.values()),
        publish=(),
    )
