"""`create`: checks and compiles everything, and leaves a shim and a PID holder in the container's namespaces."""

import asyncio
import contextlib
import datetime
import gc
import json
import os
import signal
import socket
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from liteshield.compiler.plan import Plan
from liteshield.compiler.plan_file import encode_plan
from liteshield.errors import LiteShieldError
from liteshield.manager.connection import listen
from liteshield.manager.protocol import encode, error_from, error_notice
from liteshield.oci import lifecycle, limits, pid_holder
from liteshield.oci.cgroup import Cgroup, Setting
from liteshield.oci.config import read_config, refusal
from liteshield.oci.console import Console, Delivery, open_console, write_pid_file
from liteshield.oci.hooks import run_hooks
from liteshield.oci.identity import Identity
from liteshield.oci.namespaces import enter_namespaces
from liteshield.oci.planning import Design, covering, design_container, plan_process, staged
from liteshield.oci.resources import settings_of
from liteshield.oci.scope import held_scope
from liteshield.oci.shim import Shim
from liteshield.oci.staging import enter_container, stage
from liteshield.oci.state import Record, State
from liteshield.system import folders, kernel
from liteshield.system.cgroups import is_unified
from liteshield.system.process import detach, reset_signals


@dataclass(frozen=True)
class _Parts:
    """What the forked processes start from."""

    design: Design
    plan: Plan
    identity: Identity
    cgroup: Cgroup | None
    console: Console
    lock: int
    alive: int
    listener: socket.socket


def create(state: State, bundle: Path, policies: str, delivery: Delivery, systemd_cgroup: bool = False) -> int:
    """Returns the PID holder's ID. The caller must have started no thread."""
    design = design_container(state.name, read_config(bundle), bundle, policies)
    process = design.config.process
    plan, identity = plan_process(design, process)
    plan = covering(plan, policies, str(state.path.parent))
    encode_plan(plan)
    settings = settings_of(design.config.linux.resources, design.ceilings, is_unified())
    size = (process.console_size.height, process.console_size.width) if process.console_size else None
    lock = state.claim()
    try:
        with folders.closing(lock), _chosen_cgroup(design, settings, systemd_cgroup) as cgroup:
            state.write(record := _first_record(design, bundle, cgroup))
            if cgroup:
                cgroup.make()
                cgroup.apply(settings)
            with (
                folders.closing(state.claim_alive()) as alive,
                listen(state.path) as listener,
                open_console(delivery, process.terminal, size) as console,
            ):
                pid, failure = _fork(_Parts(design, plan, identity, cgroup, console, lock, alive, listener))
            state.write(record := replace(record, pid=pid))
        if failure:
            raise failure
        for kind in ("prestart", "createRuntime"):
            run_hooks(state, record, kind, "creating")
        write_pid_file(delivery, pid)
    except BaseException:
        with contextlib.suppress(LiteShieldError):
            lifecycle.delete(state, force=True)
        raise
    return pid


@contextlib.contextmanager
def _chosen_cgroup(design: Design, settings: list[Setting], systemd_cgroup: bool) -> Iterator[Cgroup | None]:
    stated = design.config.linux.cgroups_path
    own_name = f"liteshield-oci-{design.name[:64]}-{os.urandom(4).hex()}"
    if not stated and not settings:
        yield None
    elif systemd_cgroup:
        with held_scope(stated or f"::{own_name}") as cgroup:
            yield cgroup
    elif (cgroup := Cgroup.named(stated or own_name)).processes():
        raise LiteShieldError(f"the cgroup /{cgroup.path} is in use", "give the container one of its own")
    else:
        yield cgroup


def _first_record(design: Design, bundle: Path, cgroup: Cgroup | None) -> Record:
    return Record(
        bundle=str(bundle),
        created=datetime.datetime.now(datetime.UTC).isoformat(),
        annotations=design.config.annotations,
        cgroup=cgroup.path if cgroup else "",
        made_cgroups=cgroup.missing() if cgroup else [],
        resources=design.config.linux.resources.model_dump(by_alias=True),
        ceilings=design.ceilings,
        hooks=design.config.hooks.model_dump(by_alias=True),
    )


def _fork(parts: _Parts) -> tuple[int, LiteShieldError | None]:
    """Through a child that ends at once, so that the engine adopts both processes."""
    reader, notices = os.pipe()
    if (builder := os.fork()) == 0:
        with _reporting(notices):
            _build(parts, notices)
    os.close(notices)
    with open(reader, "rb") as lines:
        received = list(map(json.loads, lines))
    os.waitpid(builder, 0)
    pid = next((each["pid"] for each in received if each["kind"] == "done"), 0)
    failure = next((error_from(each) for each in received if each["kind"] == "error"), None)
    return pid, failure or (None if pid else LiteShieldError("the container was killed while it was set up"))


@contextlib.contextmanager
def _reporting(notices: int) -> Iterator[None]:
    """For a forked process, which must never return into its parent's work."""
    try:
        yield
    except Exception as error:
        failure = error if isinstance(error, LiteShieldError) else LiteShieldError(f"cannot set it up: {error}")
        os.write(notices, encode(error_notice(failure)))
    finally:
        os._exit(0)


def _build(parts: _Parts, notices: int) -> None:
    config = parts.design.config
    if parts.cgroup:
        parts.cgroup.enter()
    if (score := config.process.oom_score_adj) is not None:
        try:
            Path("/proc/self/oom_score_adj").write_text(str(score))
        except OSError as error:
            raise refusal("process.oomScoreAdj", str(error.strerror)) from error
    limits.apply_limits(config.process.rlimits)
    enter_namespaces(config)
    os.umask(0o022)
    stage(parts.design.layout.sources)
    shims_end, holders_end = socket.socketpair()
    if os.fork() == 0:
        _shim(parts, shims_end)
    # Another container that joins the PID holder's namespaces must not find itself in the host's.
    kernel.make_namespace("pid")
    signal.pthread_sigmask(signal.SIG_BLOCK, pid_holder.RELAYED)
    if (pid := os.fork()) == 0:
        _pid_holder(parts, holders_end, notices)
    os.write(notices, encode({"kind": "done", "pid": pid}))


def _shim(parts: _Parts, link: socket.socket) -> NoReturn:
    try:
        detach({parts.lock, parts.listener.fileno(), link.fileno(), *parts.console.streams})
        kernel.name_process("liteshield-ocim")
        reset_signals()
        gc.freeze()
        gc.enable()
        plan = staged(parts.design, parts.plan)
        shim = Shim(parts.design, plan, parts.identity, parts.console.streams)
        asyncio.new_event_loop().run_until_complete(shim.run(parts.listener, link))
    finally:
        os._exit(0)


def _pid_holder(parts: _Parts, link: socket.socket, notices: int) -> NoReturn:
    pid_holder.leave_caller(parts.console.terminal, {parts.alive, link.fileno(), notices})
    if parts.design.config.linux.namespace("cgroup"):
        kernel.make_namespace("cgroup")
    enter_container(parts.design.layout.sources)
    kernel.drop_privileges()
    os.close(notices)
    pid_holder.relay_until_exit(link)
