"""The outside network for containers that another runtime starts.

A runtime sends each container's seccomp listener to a Unix socket. This process reads only what the runtime says
there. It passes the listener on to a confined native process, one for each network namespace, which serves the calls.
"""

import errno
import fcntl
import json
import os
import signal
import socket
import stat
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from liteshield import resources
from liteshield.compiler.host.network import LISTENER_METADATA, container_facts
from liteshield.compiler.host.planner import trusted_filter
from liteshield.compiler.network import refuse_intermediaries
from liteshield.compiler.plan import Plan
from liteshield.compiler.plan_file import encode_plan
from liteshield.compiler.planner import compile_audit, compile_policy
from liteshield.errors import LiteShieldError, quoted
from liteshield.manager.authentication import is_seccomp_listener
from liteshield.policy.merging import MergedPolicy
from liteshield.system import sockets
from liteshield.system.process import memory_file

_LONGEST_MESSAGE = 1 << 20
_MOST_DESCRIPTORS = 16
_PATIENCE_SECONDS = 5
_NS_GET_USERNS = 0xB701


def container_plan(policy: MergedPolicy, audit: bool = False) -> Plan:
    """The part of a policy that is served here: its network. The runtime sees to the rest."""
    if policy.network_mode == "stack":
        message = "a container has no network stack but the kernel's"
        raise LiteShieldError(message, "set network.mode to switch or proxy", policy.network_origin)
    refuse_intermediaries(policy)
    network = MergedPolicy(
        engine="host",
        network_mode=policy.network_mode,
        network_origin=policy.network_origin,
        publish=policy.publish,
        egress=policy.egress,
    )
    plan = (compile_audit if audit else compile_policy)(network)
    own = trusted_filter("monitor", container_facts(plan))
    filters = tuple(own if each.process == own.process else each for each in plan.filters)
    return replace(plan, filters=filters, digest=compile_policy(policy).digest)


@contextmanager
def listening_at(path: str) -> Iterator[socket.socket]:
    """Only this user can connect. A socket that nobody listens at is replaced."""
    with socket.socket(socket.AF_UNIX) as server:
        try:
            _remove_if_stale(path)
            sockets.bind_privately(server, path)
            server.listen()
        except OSError as error:
            hint = "stop the other `liteshield switch`, or choose another path"
            if error.errno == errno.EADDRINUSE and not stat.S_ISSOCK(os.lstat(path).st_mode):
                hint = "a file that is no socket is there: choose another path"
            elif error.errno != errno.EADDRINUSE:
                hint = "give --socket a path of at most 107 bytes, in a folder that you can write to"
            raise LiteShieldError(f"cannot listen at {path}: {error.strerror or error}", hint) from error
        try:
            yield server
        finally:
            with suppress(OSError):
                os.unlink(path)


def _remove_if_stale(path: str) -> None:
    with suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if stat.S_ISSOCK(os.lstat(path).st_mode) and probe.connect_ex(path) == errno.ECONNREFUSED:
            os.unlink(path)


@dataclass(frozen=True)
class _Arrival:
    name: str
    pid: int
    listener: int


@dataclass(frozen=True)
class _Served:
    process: subprocess.Popen[bytes]
    control: socket.socket

    def take(self, arrival: _Arrival) -> bool:
        """False if it is ending, as it does when its last container has."""
        try:
            socket.send_fds(self.control, [b"\0"], [arrival.listener])
        except (BrokenPipeError, ConnectionResetError):
            return False
        return True


class Switch:
    """Closing it ends the native processes, after which the containers' socket calls fail with ENOSYS."""

    def __init__(self, plan: Plan, events: int | None, tell: Callable[[str], None]) -> None:
        self._plan = plan
        self._events = events
        self._tell = tell
        self._served: dict[int, _Served] = {}
        """By the inode of the network namespace, which the process keeps from being reused."""

    def serve(self, server: socket.socket) -> None:
        """Runs until it is interrupted."""
        while True:
            with server.accept()[0] as runtime, ExitStack() as received:
                try:
                    if arrival := _receive(runtime, received):
                        self._admit(arrival)
                except LiteShieldError as error:
                    self._tell(str(error))
                except OSError as error:
                    self._tell(str(LiteShieldError(f"cannot serve a container: {error.strerror or error}")))

    def close(self) -> None:
        for served in self._served.values():
            served.control.close()
        for served in self._served.values():
            try:
                served.process.wait(_PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                served.process.kill()

    def _admit(self, arrival: _Arrival) -> None:
        for ended in [key for key, served in self._served.items() if served.process.returncode is not None]:
            self._served.pop(ended).control.close()
        with open(f"/proc/{arrival.pid}/ns/net", "rb", buffering=0) as namespace:
            key = os.fstat(namespace.fileno()).st_ino
            if key in self._served and self._served[key].take(arrival):
                return
            _require_isolation(arrival, namespace.fileno())
            if earlier := self._served.get(key):
                earlier.control.close()
            self._served[key] = self._start(arrival.name, namespace.fileno())
        self._tell(f"liteshield: serving container {quoted(arrival.name)}")
        self._served[key].take(arrival)

    def _await_end(self, name: str, process: subprocess.Popen[bytes]) -> None:
        """One that fails by itself has said why."""
        if process.wait() < 0:
            cause = signal.strsignal(-process.returncode)
            self._tell(str(LiteShieldError(f"container {quoted(name)} has lost its network: {cause}", "restart it")))

    def _start(self, name: str, namespace: int) -> _Served:
        own, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        encoded = encode_plan(replace(self._plan, workload=name), self._events)
        with theirs, memory_file("liteshield-plan", encoded) as plan:
            descriptors = [plan, theirs.fileno(), namespace]
            process = subprocess.Popen(
                [resources.native("programs/switch-broker"), *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env={},
                pass_fds=descriptors + ([] if self._events is None else [self._events]),
                start_new_session=True,
            )
        threading.Thread(target=self._await_end, args=(name, process), daemon=True).start()
        return _Served(process, own)


def _receive(runtime: socket.socket, received: ExitStack) -> _Arrival | None:
    """Reads the OCI runtime specification's "container process state". Some runtimes never hang up after it."""
    runtime.settimeout(_PATIENCE_SECONDS)
    text = b""
    descriptors: list[int] = []
    while len(text) < _LONGEST_MESSAGE:
        part, more, _, _ = socket.recv_fds(runtime, _LONGEST_MESSAGE, _MOST_DESCRIPTORS)
        for descriptor in more:
            received.callback(os.close, descriptor)
        text, descriptors = text + part, descriptors + more
        with suppress(ValueError, RecursionError):
            return _read_state(json.loads(text.rstrip(b"\0")), descriptors)
        if not part:
            break
    if not text:
        return None  # Another `liteshield switch` has checked whether the socket is in use.
    raise LiteShieldError("a client has sent something other than JSON", "only a container runtime should connect")


def _read_state(state: object, descriptors: list[int]) -> _Arrival:
    match state:
        case {"fds": list(names), "pid": int(pid), "state": {"id": str(name)}, **rest} if (
            "seccompFd" in names[: len(descriptors)] and pid > 0
        ):
            name = name.encode(errors="replace").decode().replace("\0", "?")
            if rest.get("metadata") != LISTENER_METADATA:
                hint = "write its profile with `liteshield profile export POLICY --to oci --listener SOCKET`"
                raise LiteShieldError(f"container {quoted(name)} has a seccomp profile that is not ours", hint)
            if is_seccomp_listener(listener := descriptors[names.index("seccompFd")]):
                return _Arrival(name, pid, listener)
    raise LiteShieldError("a client has sent no container's state and listener", "only a runtime should connect")


def _require_isolation(arrival: _Arrival, namespace: int) -> None:
    container = f"container {quoted(arrival.name)}"
    alone = "start it with a network of its own that holds only a loopback, as with --network none"
    if os.path.samestat(os.fstat(namespace), os.stat("/proc/self/ns/net")):
        raise LiteShieldError(f"{container} is on the host's network, where no rule could hold", alone)
    # In a pod, the eth0 that served an earlier container takes a moment to go.
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while routed := _routed_interfaces(arrival.pid):
        if routed != {b"eth0"} or time.monotonic() > deadline:
            raise LiteShieldError(f"{container} has a network already, which would get round the rules", alone)
        time.sleep(0.02)
    with open(fcntl.ioctl(namespace, _NS_GET_USERNS), "rb", buffering=0) as owner:
        if os.path.samestat(os.fstat(owner.fileno()), os.stat("/proc/self/ns/user")):
            raise LiteShieldError(f"{container} has no user namespace of its own", "start it rootless")


def _routed_interfaces(pid: int) -> set[bytes]:
    interfaces: set[bytes] = set()
    for table, first_row, column in (("route", 1, 0), ("ipv6_route", 0, -1)):
        with suppress(FileNotFoundError), open(f"/proc/{pid}/net/{table}", "rb") as rows:
            interfaces.update(row.split()[column] for row in rows.readlines()[first_row:])
    return interfaces - {b"lo"}
