"""One workload under a manager. It ends when the manager does, however that ends."""

import os
import select
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from signal import SIGKILL
from typing import NamedTuple

from liteshield.compiler import live
from liteshield.compiler.covering import with_spare_covers
from liteshield.compiler.host_interface import NET
from liteshield.compiler.joined import joined_plan
from liteshield.compiler.launching import managed
from liteshield.compiler.plan import HostUser, Limit, Plan
from liteshield.compiler.plan_file import command_records, encode_plan, encode_records
from liteshield.compiler.record_table import Record, record
from liteshield.errors import LiteShieldError, Origin
from liteshield.manager import control_block, updates
from liteshield.manager.child import Child, Streams
from liteshield.manager.commands.attendance import Order
from liteshield.manager.commands.calls import Job
from liteshield.manager.commands.link import Link
from liteshield.manager.commands.link import obstacle as obstacle_to_commands
from liteshield.manager.commands.server import CommandServer
from liteshield.manager.control_block import Counts, Outcome, split_texts
from liteshield.manager.gateway_link import GatewayLink
from liteshield.manager.secret_values import read_secret, value_of
from liteshield.manager.updates import RestartNeeded
from liteshield.manager.usage import Usage, measure
from liteshield.policy.models import CommandWord
from liteshield.system import cgroups
from liteshield.system.process import is_ready

_SERVICES = ("fs", "core", NET)
_CACHED, _ROOT_FOLLOWS = "c", "d"


class Scratch(NamedTuple):
    """What stands for a tmpfs, an overlay or a writable image without namespaces."""

    folder: str
    source: str
    """The real path of what the folder is a copy of, or empty. The launcher checks that it finds the same."""


class Reception(NamedTuple):
    """Where a sandbox of a composition finds its clients."""

    own_name: str
    """Of the peer socket that leads to it alone, for its health checks and joined sandboxes."""
    shared_peer_socket: int | None = None
    ports: tuple[int, ...] = ()
    """A bound socket for each of the plan's `host_ports`."""


class Sandbox:
    def __init__(
        self,
        plan: Plan,
        stdin: int,
        stdout: int,
        stderr: int,
        environment: Mapping[bytes, bytes],
        events: int | None = None,
        host_user: HostUser | None = None,
        scratch: Mapping[str, Scratch] | None = None,
        log: int | None = None,
        reception: Reception | None = None,
    ) -> None:
        """Starts the launcher without waiting. `environment` is the launcher's own, and no descriptor is taken over.

        With `scratch` it uses no namespaces, and each tmpfs, overlay and writable image is in the folder given there.
        `log` gets the output of commands that no caller waits for, and must stay open.
        With `reception` it takes no clients before `admit_clients`.
        """
        if not plan.command:
            raise LiteShieldError("there is no command to run", "set `command` in the policy")
        self.plan = self._launched = plan
        self._host_user = host_user
        self._scratch = scratch
        self._roots: dict[str, int] = {}
        """Without namespaces, the open roots that fs has sent, by their mounts' paths."""
        self._reception = reception
        self._revision = 0
        self._final_counts = Counts()
        self._joins: list[Child] = []
        self._joined: bytes | None = None
        self._outcome: Outcome | None = None
        self._namespace = self._root = -1
        self._layout: list[tuple[str, ...]] = []
        """For each mount: the plan's path, its name in fs's root, where it is in the tree, flags, source and link."""
        self._sockets: dict[str, socket.socket] = {}
        with ExitStack() as ours, ExitStack() as theirs:
            self._control_block = control_block.ControlBlock()
            ours.callback(self._control_block.close)
            self._control_block.steer_clients(is_withdrawn=reception is not None)
            given = [self._control_block.fd]
            for service in _SERVICES:
                own, other = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
                self._sockets[service] = ours.enter_context(own)
                given.append(theirs.enter_context(other).fileno())
            # Core holds the writing end, so joined sandboxes see the other close as the workload ends.
            self._lifeline, beacon = os.pipe()
            ours.callback(os.close, self._lifeline)
            theirs.callback(os.close, beacon)
            given.append(beacon)
            names = ("control_block_fd", *(f"{service}_fd" for service in _SERVICES), "beacon_fd")
            manager = record("manager", **dict(zip(names, given, strict=True)))
            self._gateway = GatewayLink(plan, environment, ours, theirs)
            given += self._gateway.launch_descriptors
            if reception and reception.shared_peer_socket is not None:
                given += [reception.shared_peer_socket, *reception.ports]
            encoded = encode_plan(managed(self._as_user(plan)), events) + encode_records(
                [manager, *self._layer_records(), *self._reception_records(), *self._gateway.launch_records()]
            )
            descriptors = given if events is None else [*given, events]
            if plan.container and plan.container.binder is not None:
                descriptors = [*descriptors, plan.container.binder]
            self._commands: CommandServer | None = None
            if not obstacle_to_commands(plan):
                link = Link()
                ours.callback(link.close)
                theirs.callback(link.launched)
                self._commands = CommandServer(link, log)
                ours.callback(self._commands.close)
                encoded, descriptors = encoded + link.records, [*descriptors, *link.descriptors]
            self._child = Child(encoded, Streams(stdin, stdout, stderr), environment, descriptors)
            self._held = ours.pop_all()
        self.pid = self._child.pid
        self.exit_fd = self._child.exit_fd
        self.ready_fd = self._sockets["fs"].fileno()
        """Readable once the sandbox is set up, or has failed to be."""

    def wait_ready(self, timeout: float | None = None) -> bool:
        """Whether the mounts are made, the ports bound and the limits set. If it has ended, it has said why."""
        if self._layout or self._outcome or not is_ready(self.ready_fd, timeout):
            return bool(self._layout)
        namespace, root, layout = (self._receive() for _ in range(3))
        if layout < 0:
            return False
        rows = split_texts(os.pread(layout, os.fstat(layout).st_size, 0), 6)
        sent = sorted((int(name), path) for path, name, _, flags, *_ in rows if _ROOT_FOLLOWS in flags)
        self._roots = {path: self._receive() for _, path in sent}
        if -1 in self._roots.values():
            return False
        self._namespace, self._root, self._layout = namespace, root, rows
        return True

    def signal(self, number: int, whole_job: bool = False) -> None:
        self._child.signal(number, whole_job)

    def usage(self) -> Usage:
        if self._outcome:
            return Usage(0.0, 0)
        return measure(self.pid, self._control_block.cgroups("directory"))

    def counts(self) -> Counts:
        return self._final_counts if self._outcome else self._control_block.counts()

    def admit_clients(self, turn: int, turn_count: int) -> None:
        """It is the `turn`th, from 0, of the sandboxes that accept from the same sockets."""
        self._control_block.steer_clients(False, turn, turn_count)

    def withdraw(self) -> None:
        """It leaves new clients to other sandboxes, or waiting."""
        self._control_block.steer_clients(is_withdrawn=True)

    def has_clients(self) -> bool:
        return self._control_block.has_clients()

    @property
    def own_peer_socket(self) -> str:
        """Its name in the plan's directory of peer sockets."""
        assert self.plan.peer_socket
        return self._reception.own_name if self._reception else self.plan.peer_socket.name

    @property
    def takes_commands(self) -> bool:
        return self._commands is not None and not obstacle_to_commands(self.plan)

    def execute(self, order: Order, streams: Streams, separately: bool = False) -> Job:
        """Starts a command inside the sandbox, or if its policy does not let it, in one that joins it."""
        if self._commands and self.takes_commands and not separately:
            self._require_running()
            return self._commands.start(order, streams)
        if order.detach:
            cause = obstacle_to_commands(self.plan)
            raise LiteShieldError("-d needs a command that runs inside the sandbox", cause.message if cause else "")
        plan = None
        if order.workdir or order.timeout:
            plan = joined_plan(self._as_user(self.plan))
            timeout = [Limit("timeout", order.timeout, Origin.of_flag("--timeout"))] if order.timeout else []
            workdir = os.path.normpath(os.path.join(plan.workdir, order.workdir))
            plan = replace(plan, workdir=workdir, limits=(*plan.limits, *timeout))
        variables = {name: value for name, value in order.environment.items() if value is not None}
        return self.join(order.words, *streams, variables, plan)

    def join(
        self,
        command: Sequence[CommandWord],
        stdin: int,
        stdout: int,
        stderr: int,
        environment: Mapping[str, str] | None = None,
        plan: Plan | None = None,
    ) -> Child:
        """Runs a command in a sandbox of its own, with the workload's files, secrets, network and cgroups.

        `plan` takes the place of `joined_plan`'s. It must have the workload's mounts.
        """
        if not command:
            raise LiteShieldError("there is no command to run", "give one after --")
        self._require_running()
        if plan:
            encoded = self._encode_joined(plan)
        else:
            encoded = self._joined = self._joined or self._encode_joined(joined_plan(self._as_user(self.plan)))
        variables = dict((plan or self.plan).environment) | dict(environment or {})
        secret = {each.variable for each in self.plan.secrets}
        entries = [f"{name}={value}" for name, value in variables.items() if name not in secret]
        # A check runs again and again, and the workload's events are not about it.
        with open(os.devnull, "wb") as events:
            records: list[Record] = [
                *command_records(command),
                *(record("environment", variable=entry) for entry in entries),
                record("events", events_fd=events.fileno()),
            ]
            descriptors = (self._namespace, self._root, self._lifeline, events.fileno(), *self._roots.values())
            descriptors += self._gateway.join_descriptors
            child = Child(encoded + encode_records(records), Streams(stdin, stdout, stderr), {}, descriptors)
        self._joins = [*(each for each in self._joins if not each.is_closed), child]
        return child

    def obstacle(self, plan: Plan) -> str | None:
        """Why `plan` cannot apply without a restart, as far as the plans tell."""
        if self._revision + 1 == control_block.SLOTS:
            return f"it has been updated {self._revision} times"
        return live.obstacle(self._launched, self.plan, plan)

    def update(self, plan: Plan) -> None:
        """Returns once every service enforces `plan`. If it permits something else, running joins are killed."""
        plan = with_spare_covers(plan, self.plan)
        if plan == self.plan:
            return
        if reason := self.obstacle(plan):
            raise RestartNeeded(reason)
        if self._outcome or not self.wait_ready(updates.PATIENCE):
            raise RestartNeeded("it is not running")
        encoded = encode_plan(replace(live.as_applied(self._launched, plan), environment=(), writers=()))
        records = sum(
            map(len, (plan.command, plan.mounts, plan.egress, plan.peer_socket.peers if plan.peer_socket else ()))
        )
        if len(encoded) > control_block.SLOT_SIZE - 4 or records > control_block.MAX_RECORDS:
            raise RestartNeeded("the policy is too large to be applied live")
        self._control_block.write_plan(self._revision + 1, encoded)
        running = {process.process for process in self._launched.filters}
        others = [self._sockets[service] for service in ("core", NET) if service in running]
        try:
            steps = updates.exchange(self._sockets["fs"], others, self._namespace)
        except OSError as error:
            self.signal(SIGKILL)
            raise RestartNeeded(f"the update failed, so the sandbox was ended: {error}") from error
        if (plan.digest, plan.peer_socket and plan.peer_socket.peers) != (
            self.plan.digest,
            self.plan.peer_socket and self.plan.peer_socket.peers,
        ):
            self._end_joins()
        self._layout += [(step.path, "", step.place, "", "", "") for step in steps if step.kind == "mask"]
        self._revision += 1
        self.plan, self._joined = plan, None

    def secrets_changed(self, environment: Mapping[bytes, bytes]) -> bool:
        """Whether a launch now would read another value for any secret."""
        if not self.plan.all_secrets or self._outcome or not self.wait_ready(updates.PATIENCE):
            return False
        return self._gateway.secrets_changed(environment) or any(
            value_of(secret, environment) != read_secret(self._staged(secret.path)) for secret in self.plan.secrets
        )

    def close(self) -> Outcome:
        """Kills the sandbox if it still runs, and returns once nothing of it is left."""
        if not self._outcome:
            outcome = self._control_block.outcome(self._child.close())
            # A launcher that was killed has not looked, and has left the cgroups.
            limits = outcome.limits or cgroups.limits_reached(self._control_block.cgroups("directory"))
            self._outcome = outcome._replace(limits=limits)
            self._final_counts = replace(self._control_block.counts(), open_connections=0)
            self._end_joins()
            for service in self._sockets.values():
                is_ready(service.fileno(), updates.PATIENCE, select.POLLHUP)
            self._gateway.await_end(updates.PATIENCE)
            for directory in self._control_block.cgroups("directory"):
                _remove_cgroup(directory)
            self._held.close()
        return self._outcome

    def _require_running(self) -> None:
        if self._outcome or not self.wait_ready(updates.PATIENCE) or is_ready(self._lifeline, 0):
            raise LiteShieldError(f"{self.plan.workload} is not running", "start it first")

    def _as_user(self, plan: Plan) -> Plan:
        return replace(plan, host_user=self._host_user) if self._host_user else plan

    def _receive(self) -> int:
        """The next descriptor from fs, which is kept until the end, or -1."""
        for descriptor in socket.recv_fds(self._sockets["fs"], 1, 1)[1]:
            os.set_inheritable(descriptor, False)
            self._held.callback(os.close, descriptor)
            return descriptor
        return -1

    def _layer_records(self) -> Iterator[Record]:
        if self._scratch is not None:
            yield record("no_namespaces")
            for path, scratch in self._scratch.items():
                yield record("scratch", mount_path=path, folder=scratch.folder, source=scratch.source)

    def _reception_records(self) -> Iterator[Record]:
        if reception := self._reception:
            yield record("own_door", own_name=reception.own_name)
            if reception.shared_peer_socket is not None:
                yield record("shared_door", shared_fd=reception.shared_peer_socket)
            yield from (record("held_port", listener_fd=port) for port in reception.ports)

    def _staged(self, path: str) -> str:
        """The file that the workload has for the secret at `path`, for a process that holds our descriptors."""
        if path in self._roots:
            return f"/proc/self/fd/{self._roots[path]}"
        return f"/proc/self/fd/{self._root}/{next(name for each, name, *_ in self._layout if each == path)}"

    def _encode_joined(self, plan: Plan) -> bytes:
        secrets = tuple(secret._replace(kind="file", source=self._staged(secret.path)) for secret in plan.secrets)
        encoded = encode_plan(replace(plan, command=(), environment=(), secrets=secrets))
        return encoded + encode_records(self._join_records())

    def _join_records(self) -> Iterator[Record]:
        yield record("join", namespace_fd=self._namespace, lifeline_fd=self._lifeline)
        if self.plan.engine == "host":
            yield record("staging", staging_fd=self._root)
        yield from self._layer_records()
        yield from self._gateway.join_records()
        if self._reception:
            yield record("own_door", own_name=self._reception.own_name)
        for path, name, place, flags, source, link in self._layout:
            yield record(
                "placed",
                path=path,
                staged_name=name,
                place=place,
                cacheable=_CACHED in flags,
                source=source,
                link_target=link,
                root_fd=self._roots.get(path),
            )
        for services, guest in zip(
            self._control_block.cgroups("services"), self._control_block.cgroups("guest"), strict=True
        ):
            yield record("cgroup", services=services, guest=guest)

    def _end_joins(self) -> None:
        """Whoever started them still collects their exit codes."""
        for child in self._joins:
            child.signal(SIGKILL)
        for child in self._joins:
            if not child.is_closed:
                is_ready(child.exit_fd, updates.PATIENCE)
        self._joins = []


def _remove_cgroup(directory: str) -> None:
    """A launcher that was killed has not."""
    deadline = time.monotonic() + updates.PATIENCE
    for folder in (f"{directory}/services", f"{directory}/guest", directory):
        cgroups.remove(folder, deadline)
