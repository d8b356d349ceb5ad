"""When the caller's terminal goes away, a job that reads it ends, as it does natively."""

import shlex
from pathlib import Path

import pytest

from tests.faults.remains import assert_nothing_remains
from tests.support.bundles import Sandbox
from tests.support.cgroups import Cgroups
from tests.support.runner import Runner
from tests.support.terminal import on_terminal

JOB = "$RUN sh -c 'echo started-$((1 + 1)); exec cat'"


@pytest.mark.parametrize("engine", ["userspace", "host"])
@pytest.mark.parametrize("place", ["foreground", "background", "suspended"])
def test_a_job_ends_with_its_terminal_even_if_the_shell_was_killed(
    engine: str, place: str, sandbox: Sandbox, native: Runner, cgroups: Cgroups, work: Path
) -> None:
    runner = native.with_environment(RUN=shlex.join(map(str, sandbox(engine=engine).prefix)), TERM="dumb")
    with on_terminal(runner, "bash", "--norc", "--noediting", "-ib") as shell:
        cgroups.enter(shell.job.pid)
        shell.type(f"{JOB} &\n" if place == "background" else f"{JOB}\n")
        shell.read_until("started-2")
        if place == "suspended":
            shell.type("\x1a")
            shell.read_until("Stopped")
        shell.job.process.kill()
        shell.job.finish()
    assert_nothing_remains(cgroups, work)
