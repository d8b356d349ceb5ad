"""What can be done to a container that exists. Engines do these often, so nothing here imports the compiler."""

import contextlib
import os
import re
import signal
import socket
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from liteshield.errors import LiteShieldError, quoted
from liteshield.manager.client import Connection
from liteshield.oci import pid_holder
from liteshield.oci.cgroup import Cgroup
from liteshield.oci.console import Delivery, open_console, write_pid_file
from liteshield.oci.hooks import run_hooks
from liteshield.oci.state import Record, State, Status
from liteshield.system import folders, kernel
from liteshield.system.cgroups import is_unified

_PATIENCE = 30.0


class HookWarning(LiteShieldError):  # noqa: N818
    """A hook failed after the operation had succeeded."""


def _require(state: State, record: Record, *allowed: Status) -> None:
    if (status := state.status(record)) not in allowed:
        # Engines look for the first words.
        words = "container not running: " if status == "stopped" else ""
        raise LiteShieldError(f"{words}container {state.name} is {status}, not {' or '.join(allowed)}")


def _ask(state: State, command: str, descriptors: Sequence[int] = (), **fields: object) -> None:
    connection = Connection.ask(state.path, command, descriptors, **fields)
    if not connection or not connection.result():
        raise LiteShieldError(f"container not running: {state.name} has stopped")


def start(state: State) -> None:
    with state.changing() as record:
        _require(state, record, "created")
        _ask(state, "start")
        # An engine may have deleted a container that ended at once.
        with contextlib.suppress(FileNotFoundError):
            state.write(replace(record, started=True))
    try:
        run_hooks(state, record, "poststart", "running")
    except LiteShieldError:
        with contextlib.suppress(HookWarning):
            delete(state, force=True)
        raise


def parse_signal(text: str) -> int:
    name = "SIG" + text.upper().removeprefix("SIG")
    number = int(text) if re.fullmatch("[0-9]{1,2}", text) else signal.Signals.__members__.get(name, -1)
    if number not in (0, signal.SIGKILL, *pid_holder.RELAYED):
        hint = "use HUP, INT, QUIT, ABRT, KILL, USR1, USR2, ALRM, TERM, CONT, TSTP, WINCH, PWR or a real-time number"
        raise LiteShieldError(f"{quoted(text)} is not a signal that a workload can be sent", hint)
    return number


def kill(state: State, number: int, whole_job: bool = False) -> None:
    record = state.read()
    if not _send(state, record, number, whole_job):
        raise LiteShieldError(f"container not running: {state.name} has stopped")


def _send(state: State, record: Record, number: int, whole_job: bool) -> bool:
    if (pidfd := state.open_pid_holder(record)) is None:
        return False
    with folders.closing(pidfd), contextlib.suppress(ProcessLookupError):
        if whole_job and number in pid_holder.RELAYED:
            kernel.queue_signal(pidfd, number)
        else:
            kernel.send_signal(pidfd, number)
    if number == signal.SIGKILL:
        _thaw(record)
    return True


def _thaw(record: Record) -> None:
    if record.cgroup and (cgroup := Cgroup(record.cgroup)).is_frozen():
        cgroup.freeze(False)


def delete(state: State, force: bool = False) -> None:
    if force and not state.exists():
        return
    record = state.read()
    if not force:
        _require(state, record, "stopped", "created")
    if not _send(state, record, signal.SIGKILL, False) and record.pid:
        _thaw(record)
    if not state.await_end(_PATIENCE):
        raise LiteShieldError(f"container {state.name} does not end", "try again")
    if record.cgroup:
        Cgroup(record.cgroup).remove(record.made_cgroups)
    try:
        with state.changing():
            state.remove()
    except LiteShieldError:
        state.remove()
    try:
        run_hooks(state, record, "poststop", "stopped")
    except LiteShieldError as error:
        raise HookWarning(error.message) from error


def _cgroup_of(state: State, record: Record) -> Cgroup:
    if not record.cgroup:
        raise LiteShieldError(f"container {state.name} has no cgroup", "create it with linux.cgroupsPath")
    return Cgroup(record.cgroup)


def pause(state: State, frozen: bool) -> None:
    record = state.read()
    _require(state, record, "running" if frozen else "paused")
    _cgroup_of(state, record).freeze(frozen)


def processes(state: State) -> list[int]:
    record = state.read()
    return _cgroup_of(state, record).processes()


def update(state: State, changes: object) -> None:
    """What `changes` leave out or set to 0 stays, and the policy's limits still hold."""
    from liteshield.oci.resources import settings_of, updated

    with state.changing() as record:
        _require(state, record, "created", "running", "paused")
        resources = updated(record.resources, changes)
        _cgroup_of(state, record).apply(settings_of(resources, record.ceilings, is_unified()))
        state.write(replace(record, resources=resources.model_dump(by_alias=True)))


def execute(state: State, request: dict[str, Any], delivery: Delivery) -> int:
    """Returns the ID of the job's PID holder, a child of this process. `request` has a `process` or `changes` to it."""
    _require(state, state.read(), "running")
    stated = request.get("process", request.get("changes"))
    if not isinstance(stated, dict):
        raise LiteShieldError("the process is not valid: it must be a JSON object")
    ours, theirs = socket.socketpair()
    with ours, theirs, open_console(delivery, stated.get("terminal") is True, _console_size(stated)) as console:
        _ask(state, "exec", (theirs.fileno(), *console.streams), **request)
        signal.pthread_sigmask(signal.SIG_BLOCK, pid_holder.RELAYED)
        if (pid := os.fork()) == 0:
            try:
                pid_holder.leave_caller(console.terminal, {ours.fileno()})
                pid_holder.relay_until_exit(ours)
            finally:
                os._exit(pid_holder.KILLED)
    try:
        write_pid_file(delivery, pid)
    except LiteShieldError:
        os.kill(pid, signal.SIGKILL)
        raise
    return pid


def _console_size(process: dict[str, Any]) -> tuple[int, int] | None:
    """The shim refuses one that is not valid."""
    match process.get("consoleSize"):
        case {"height": int(height), "width": int(width)} if 0 <= min(height, width) <= max(height, width) < 1 << 16:
            return height, width
    return None
