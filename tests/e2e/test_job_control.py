"""Under an interactive shell, a sandbox stops and resumes as any other job does."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.runner import Runner
from tests.support.terminal import Terminal, on_terminal

pytestmark = pytest.mark.also_under("kvm")

CTRL_Z = "\x1a"
CTRL_D = "\x04"


@pytest.fixture
def shell(native: Runner, sandbox: Sandbox) -> Iterator[Terminal]:
    """A native shell that reports stopped jobs at once, in which `$RUN` is the sandbox."""
    runner = native.with_environment(RUN=shlex.join(map(str, sandbox().prefix)), PS1="ready>", TERM="dumb")
    with on_terminal(runner, "bash", "--norc", "--noediting", "-ib") as terminal:
        terminal.read_until("ready>")
        yield terminal
        terminal.type("exit 7\n")
        assert terminal.job.finish().status == 7


def resume_and_finish(shell: Terminal) -> None:
    shell.type("echo shell-$((1 + 1))\n")
    shell.read_until("shell-2")
    shell.type("fg\n")
    shell.read_until("pong/")
    shell.type("ping\n")
    shell.read_until("pong\r\n")
    shell.type(CTRL_D)
    shell.read_until("ready>")


def test_a_background_job_stops_instead_of_reading_the_shells_input(shell: Terminal) -> None:
    shell.type("$RUN sed -u s/ping/pong/ &\n")
    shell.read_until("Stopped")
    shell.read_until("pong/")
    resume_and_finish(shell)


def test_ctrl_z_stops_the_job_and_bg_does_not_let_it_read(shell: Terminal) -> None:
    shell.type("$RUN sed -u s/ping/pong/\n")
    shell.read_until("pong/")
    shell.type("ping\n")
    shell.read_until("pong\r\n")
    shell.type(CTRL_Z)
    shell.read_until("Stopped")
    shell.read_until("ready>")
    shell.type("bg\n")
    shell.read_until("Stopped")
    shell.read_until("pong/")
    resume_and_finish(shell)


def test_a_workload_that_suspends_itself_gives_the_prompt_back(shell: Terminal) -> None:
    shell.type("$RUN sh -c 'kill -TSTP 0; echo resumed-$((1 + 1))'\n")
    shell.read_until("Stopped")
    shell.type("fg\n")
    shell.read_until("resumed-2")
    shell.read_until("ready>")


def test_a_reader_that_was_killed_does_not_keep_the_job_from_the_background(shell: Terminal, work: Path) -> None:
    script = "timeout --foreground 0.5 cat; echo waits-$((1 + 1))"
    script += "; until [ -e go ]; do sleep 0.05; done; echo ran-$((1 + 1))"
    # Not dash: on Linux too, a Ctrl-Z that meets its vfork stops the child and leaves the parent waiting.
    shell.type(f"$RUN bash -c {shlex.quote(script)}\n")
    shell.read_until("waits-2")
    shell.type(CTRL_Z)
    shell.read_until("Stopped")
    shell.read_until("ready>")
    (work / "go").touch()
    shell.type("bg; wait; echo status-$?\n")
    assert "ran-2" in shell.read_until("status-0")
