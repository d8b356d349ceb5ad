"""Runs one health check: a command in a sandbox that joins the workload's, or a probe through its peer socket."""

import asyncio
import os
from typing import NamedTuple

from liteshield.compose.log_router import LogRouter
from liteshield.errors import LiteShieldError
from liteshield.manager.sandbox import Sandbox
from liteshield.manager.server import readable
from liteshield.peer_probe import probe_port
from liteshield.policy.composition_models import Healthcheck


class Failure(NamedTuple):
    cause: str
    output: tuple[str, ...] = ()


async def check_health(check: Healthcheck, sandbox: Sandbox, router: LogRouter) -> Failure | None:
    while True:
        plan = sandbox.plan
        try:
            failure = await (_run(check, sandbox, router) if check.command else _probe(check, sandbox))
        except (LiteShieldError, OSError) as error:
            failure = Failure(f"failed: {error.message if isinstance(error, LiteShieldError) else error.strerror}")
        # A live update ends the checks that are under way, through no fault of the workload's.
        if failure is None or sandbox.plan is plan:
            return failure


async def _probe(check: Healthcheck, sandbox: Sandbox) -> Failure | None:
    peer_socket = sandbox.plan.peer_socket
    assert peer_socket
    assert check.tcp
    try:
        await asyncio.to_thread(probe_port, peer_socket.directory, peer_socket.name, check.tcp, check.timeout)
    except TimeoutError:
        return Failure(f"got no answer from port {check.tcp} in {check.timeout:g} s")
    return None


async def _run(check: Healthcheck, sandbox: Sandbox, router: LogRouter) -> Failure | None:
    assert check.command
    with router.pipe(sandbox.plan.workload, "check") as pipe, open(os.devnull, "rb") as nothing:
        job = sandbox.join(check.command, stdin=nothing.fileno(), stdout=pipe.writer, stderr=pipe.writer)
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
