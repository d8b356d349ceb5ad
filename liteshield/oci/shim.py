"""The manager of a container's sandbox. It lives from `create` until the workload or the PID holder ends."""

import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from liteshield.compiler.plan import Plan
from liteshield.confinement import Confined
from liteshield.errors import LiteShieldError
from liteshield.manager.child import Streams
from liteshield.manager.commands.attendance import Order
from liteshield.manager.commands.calls import Job
from liteshield.manager.protocol import Message
from liteshield.manager.sandbox import Sandbox
from liteshield.manager.server import Call, readable, serve, spawn
from liteshield.oci import limits, network
from liteshield.oci.config import Process, parse, refusal
from liteshield.oci.identity import Identity, take_groups
from liteshield.oci.pid_holder import KILLED, WHOLE_JOB
from liteshield.oci.planning import Design, plan_process
from liteshield.oci.port_binder import start_port_binder

_HARMLESS = (signal.SIGCONT, signal.SIGWINCH, signal.SIGTSTP)


class Shim:
    def __init__(self, design: Design, plan: Plan, identity: Identity, streams: tuple[int, int, int]) -> None:
        self._design = design
        self._plan = plan
        self._identity = identity
        self._streams = streams
        self._box: Sandbox | None = None
        self._port_binder: Confined | None = None
        self._code: int = KILLED
        self._ended = asyncio.Event()

    async def run(self, listener: socket.socket, pid_holder: socket.socket) -> None:
        """The caller then ends the process."""
        for job in (serve(listener, self._answer), self._relay(pid_holder, self._signal)):
            spawn(job).add_done_callback(self._end_if_failed)
        await self._ended.wait()
        code = self._box.close().exit if self._box else self._code
        if self._port_binder:
            self._port_binder.close()
        with contextlib.suppress(OSError):
            pid_holder.send(bytes([code]))

    def _end_if_failed(self, task: asyncio.Task[None]) -> None:
        """Without one of its tasks it would leave commands waiting."""
        if task.exception():
            self._ended.set()

    async def _answer(self, call: Call) -> None:
        try:
            if call.request["command"] == "start":
                self._start()
            else:
                self._execute(call.request, call.descriptors)
        except LiteShieldError:
            raise
        except Exception as error:
            # The workload goes on, whatever has become of one request.
            raise LiteShieldError(str(error) or repr(error)) from error

    async def _relay(self, pid_holder: socket.socket, send: Callable[[int, bool], None]) -> None:
        with contextlib.suppress(OSError):
            while True:
                await readable(pid_holder.fileno())
                if not (sent := pid_holder.recv(1)):
                    break
                send(sent[0] & ~WHOLE_JOB, bool(sent[0] & WHOLE_JOB))
        send(signal.SIGKILL, False)

    def _signal(self, number: int, whole_job: bool) -> None:
        if self._box:
            self._box.signal(number, whole_job)
        elif number not in _HARMLESS:
            self._code = 128 + number
            self._ended.set()

    @contextlib.contextmanager
    def _as(self, process: Process, identity: Identity) -> Iterator[None]:
        take_groups(identity)
        usual = os.umask(process.user.umask)
        try:
            yield
        finally:
            os.umask(usual)

    def _start(self) -> None:
        if self._box or self._ended.is_set():
            raise LiteShieldError(f"container {self._design.name} has been started")
        binders_end, nets_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with binders_end, nets_end:
            if opens_ports := network.opens_ports(self._plan):
                self._port_binder = start_port_binder(
                    binders_end, "CAP_NET_BIND_SERVICE" in self._identity.capabilities
                )
            with self._as(self._design.config.process, self._identity):
                plan = network.connect_workload(self._plan, nets_end.fileno() if opens_ports else None)
                self._box = box = Sandbox(plan, *self._streams, {})
        for stream in set(self._streams):
            os.close(stream)
        # One that cannot be set up says why on the container's standard error, and ends with 125.
        box.wait_ready()
        spawn(self._await_workload(box)).add_done_callback(self._end_if_failed)

    async def _await_workload(self, box: Sandbox) -> None:
        await readable(box.exit_fd)
        self._ended.set()

    def _execute(self, request: Message, descriptors: Sequence[int]) -> None:
        if self._ended.is_set():
            raise LiteShieldError(f"container not running: {self._design.name} has stopped")
        if not self._box:
            raise LiteShieldError(f"container not running: {self._design.name} has not been started")
        workload, process = self._box.plan, self._process_of(request)
        plan, identity = plan_process(self._design, process)
        self._check_job(process, identity)
        pid_holder, *streams = descriptors
        job: Job
        if self._box.takes_commands and self._is_like_workload(process, identity):
            variables: dict[str, str | None] = dict.fromkeys(name for name, _ in workload.environment)
            secret = {each.variable for each in workload.secrets}
            variables = {
                name: value for name, value in (variables | dict(plan.environment)).items() if name not in secret
            }
            order = Order(list(process.args), variables, plan.workdir, terminal=process.terminal)
            job = self._box.execute(order, Streams(*streams))
        else:
            nofile = tuple(limit for limit in plan.limits if limit.name == "nofile")
            plan = replace(plan, mounts=workload.mounts, hostname=workload.hostname, limits=nofile)
            with self._as(process, identity):
                job = self._box.join(process.args, *Streams(*streams), plan=network.connect_job(plan, workload))
        link = socket.socket(fileno=os.dup(pid_holder))
        spawn(self._await_job(job, link)).add_done_callback(self._end_if_failed)

    def _is_like_workload(self, process: Process, identity: Identity) -> bool:
        """The kernel checks a container's access to files, so another user needs services of its own."""
        own = self._design.config.process
        limit, own_limit = limits.open_files(process.rlimits), limits.open_files(own.rlimits)
        return identity == self._identity and process.user.umask == own.user.umask and limit in (None, own_limit)

    def _process_of(self, request: Message) -> Process:
        """`changes` are what the flags of `exec` ask for, in place of a file."""
        if "changes" not in request:
            return parse(Process, request["process"], "process")
        own, changes = self._design.config.process.model_dump(by_alias=True), request["changes"]
        merged = {**own, **changes, "env": [*own["env"], *changes["env"]], "user": own["user"] | changes["user"]}
        return parse(Process, merged, "process")

    def _check_job(self, process: Process, identity: Identity) -> None:
        """A job enters the workload's user namespace, and inherits the shim's limits."""
        own, host, workload = self._design.config.process, identity.host, self._identity.host
        if workload.uid != 0 and (host.uid, host.gid) != (workload.uid, workload.gid):
            raise refusal("process.user", "exec changes the user only in a container that runs as root", "leave it out")
        if limits.inherited_limits(process.rlimits).items() - limits.inherited_limits(own.rlimits).items():
            raise refusal("process.rlimits", "exec can change only RLIMIT_NOFILE", "leave it out")
        if process.oom_score_adj not in (None, own.oom_score_adj):
            raise refusal("process.oomScoreAdj", "exec cannot change it", "leave it out")

    async def _await_job(self, job: Job, pid_holder: socket.socket) -> None:
        relay = spawn(self._relay(pid_holder, job.signal))
        await readable(job.exit_fd)
        code = job.close()
        with contextlib.suppress(OSError):
            pid_holder.send(bytes([code]))
            pid_holder.shutdown(socket.SHUT_RDWR)
        await relay
        pid_holder.close()
