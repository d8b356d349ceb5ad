"""Runs one health check: a command inside the workload's sandbox or beside it, or a probe through its peer socket."""

import asyncio
import os
from typing import NamedTuple

from liteshield.compose.definition import Definition
from liteshield.compose.log_router import LogRouter
from liteshield.errors import LiteShieldError
from liteshield.manager.child import Streams
from liteshield.manager.commands.attendance import Order
from liteshield.manager.commands.calls import Job
from liteshield.manager.sandbox import Sandbox
from liteshield.manager.server import readable
from liteshield.peer_probe import probe_http, probe_port
from liteshield.policy.composition_models import Healthcheck

_HEALTHY_STATUSES = range(200, 400)


class Failure(NamedTuple):
    cause: str
    output: tuple[str, ...] = ()


def pause_after(check: Healthcheck, passes_in_a_row: int) -> float:
    """A workload that is starting or failing is watched closely, and one that stays well costs little."""
    doublings = min(max(passes_in_a_row - 1, 0), 32)
    return float(min(check.interval * 2**doublings, check.longest_pause))


async def check_health(definition: Definition, sandbox: Sandbox, router: LogRouter) -> Failure | None:
    check = definition.keys.healthcheck
    assert check
    while True:
        plan = sandbox.plan
        try:
            if check.command:
                failure = await _run(check, sandbox, router, definition.checks_inside)
            else:
                failure = await _probe(check, sandbox)
        except (LiteShieldError, OSError) as error:
            failure = Failure(f"failed: {error.message if isinstance(error, LiteShieldError) else error.strerror}")
        # A live update ends the checks that are under way, through no fault of the workload's.
        if failure is None or sandbox.plan is plan:
            return failure


async def _probe(check: Healthcheck, sandbox: Sandbox) -> Failure | None:
    peer_socket = sandbox.plan.peer_socket
    assert peer_socket
    port = check.http.port if check.http else check.tcp
    assert port
    try:
        if not check.http:
            async with asyncio.timeout(check.timeout):
                await probe_port(peer_socket.directory, sandbox.own_peer_socket, port)
            return None
        status = await probe_http(peer_socket.directory, sandbox.own_peer_socket, port, check.http.path, check.timeout)
    except TimeoutError:
        return Failure(f"got no answer from port {port} in {check.timeout:g} s")
    if status is None:
        return Failure(f"got an answer from port {port} that is not HTTP")
    return None if status in _HEALTHY_STATUSES else Failure(f"got the status {status} for {check.http.path}")


async def _run(check: Healthcheck, sandbox: Sandbox, router: LogRouter, is_inside: bool) -> Failure | None:
    assert check.command
    with router.pipe(sandbox.plan.workload, "check") as pipe, open(os.devnull, "rb") as nothing:
        streams = Streams(nothing.fileno(), pipe.writer, pipe.writer)
        job: Job
        if is_inside:
            job = sandbox.execute(Order([str(word) for word in check.command]), streams)
        else:
            job = sandbox.join(check.command, *streams)
        try:
            async with asyncio.timeout(check.timeout):
                await readable(job.exit_fd)
        except TimeoutError:
            cause = f"took over {check.timeout:g} s"
        else:
            cause = f"exited with {code}" if (code := job.close()) else ""
        finally:
            job.close()
    return Failure(cause, tuple(pipe.last_lines)) if cause else None
