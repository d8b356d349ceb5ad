"""An interactive workload has a terminal of its own, which core relays."""

import shlex
import termios
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.runner import Runner, wait_until
from tests.support.terminal import COLUMNS, ROWS, Terminal, on_terminal

CTRL_C, CTRL_D, CTRL_Z = "\x03", "\x04", "\x1a"
BASH = ("bash", "--norc", "--noediting", "-ib")


@pytest.fixture
def outer_shell(host: Sandbox, native: Runner) -> Iterator[Terminal]:
    runner = native.with_environment(RUN=shlex.join(map(str, host().prefix)), PS1="ready>", TERM="dumb")
    with on_terminal(runner, *BASH) as terminal:
        terminal.read_until("ready>")
        yield terminal
        terminal.type("exit 7\n")
        assert terminal.job.finish().status == 7


def say(terminal: Terminal, keys: str, awaited: str) -> str:
    terminal.type(keys)
    return terminal.read_until(awaited)


def test_a_shell_inside_has_job_control_and_the_terminals_size(host: Sandbox) -> None:
    with on_terminal(host(environment={"PS1": "inner>"}), *BASH) as shell:
        assert "job control" not in shell.read_until("inner>")
        say(shell, "stty size </dev/tty\n", f"{ROWS} {COLUMNS}")
        say(shell, "sh -c 'echo started-$((1 + 1)); exec sleep 100'\n", "started-2")
        say(shell, CTRL_C, "inner>")
        say(shell, "echo status-$?\n", "status-130")
        say(shell, "trap 'echo resized-$((1 + 1))' WINCH; echo set-$((1 + 1))\n", "set-2")
        termios.tcsetwinsize(shell.master, (20, 60))
        say(shell, "until stty size | grep '20 60'; do :; done; echo seen-$((1 + 1))\n", "seen-2")
        shell.type("exit 7\n")
        assert shell.job.finish().status == 7


@pytest.mark.parametrize("action", ["errno", "kill"])
def test_no_input_is_injected_and_the_modes_come_back(host: Sandbox, attempt: Path, action: str) -> None:
    runner = host(syscalls={"on_violation": action})
    with on_terminal(runner, "sh", "-c", f"stty -echo; {attempt} inject-input") as terminal:
        terminal.read_until("denied: ioctl(")
        assert terminal.job.finish().status == (159 if action == "kill" else 0)
        modes = termios.tcgetattr(terminal.master)[3]
        assert modes & termios.ECHO
        assert modes & termios.ICANON


def finish_in_front(shell: Terminal) -> None:
    say(shell, "echo shell-$((1 + 1))\n", "shell-2")
    say(shell, "fg\n", "pong/")
    say(shell, "ping\n", "pong\r\n")
    say(shell, CTRL_D, "ready>")


def test_a_background_job_leaves_the_input_to_the_shell(outer_shell: Terminal) -> None:
    say(outer_shell, "$RUN sh -c 'echo started-$((1 + 1)); exec sed -u s/ping/pong/' &\n", "started-2")
    finish_in_front(outer_shell)


def test_ctrl_z_gives_the_terminal_back_and_bg_does_not_take_it(outer_shell: Terminal) -> None:
    say(outer_shell, "$RUN sed -u s/ping/pong/\n", "pong/")
    wait_until(lambda: not termios.tcgetattr(outer_shell.master)[3] & termios.ICANON, "it is relayed")
    say(outer_shell, "ping\n", "pong\r\n")
    say(outer_shell, CTRL_Z, "Stopped")
    outer_shell.read_until("ready>")
    say(outer_shell, "bg\n", "ready>")
    finish_in_front(outer_shell)
