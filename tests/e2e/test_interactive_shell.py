"""`liteshield run -- bash` on a terminal is a shell like any other."""

import termios
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.terminal import Terminal, on_terminal

CTRL_C, CTRL_D, CTRL_Z, ESCAPE = "\x03", "\x04", "\x1a", "\x1b"
PROMPT = "ready>"


@pytest.fixture
def shell(sandbox: Sandbox) -> Iterator[Terminal]:
    runner = sandbox(environment={"PS1": PROMPT}).with_environment(TERM="xterm")
    with on_terminal(runner, "bash", "--norc", "-b") as terminal:
        assert "job control" not in terminal.read_until(PROMPT)
        yield terminal
        terminal.type("exit 7\n")
        assert terminal.job.finish().status == 7


def run(shell: Terminal, command: str, awaited: str) -> str:
    shell.type(command + "\n")
    return shell.read_until(awaited)


def start_in_foreground(shell: Terminal, command: str) -> None:
    run(shell, f"sh -c 'echo started-$((1 + 1)); exec {command}'", "started-2")


def test_the_terminal_has_a_name(shell: Terminal) -> None:
    run(shell, "echo named-$((1 + 1)) >$(tty)", "named-2")


def test_ctrl_c_ends_the_foreground_job_alone(shell: Terminal) -> None:
    run(shell, "sleep 100 &", "[1]")
    start_in_foreground(shell, "sleep 100")
    shell.type(CTRL_C)
    shell.read_until(PROMPT)
    run(shell, "echo status-$?", "status-130")
    run(shell, "jobs", "Running")
    run(shell, "kill %1", "Terminated")


def test_a_stopped_reader_gets_no_input_until_it_is_in_front_again(shell: Terminal) -> None:
    start_in_foreground(shell, "sed -u s/ping/pong/")
    run(shell, "ping", "pong\r\n")
    shell.type(CTRL_Z)
    shell.read_until(PROMPT)
    run(shell, "bg", "Stopped")
    run(shell, "echo shell-$((1 + 1))", "shell-2")
    run(shell, "fg", "pong/")
    run(shell, "ping", "pong\r\n")
    shell.type(CTRL_D)
    shell.read_until(PROMPT)


def test_resizing_reaches_the_foreground_job(shell: Terminal) -> None:
    run(
        shell,
        "sh -c 'trap \"stty size; exit\" WINCH; echo started-$((1 + 1)); while sleep .05; do :; done'",
        "started-2",
    )
    termios.tcsetwinsize(shell.master, (40, 120))
    shell.read_until("40 120")


def test_less_pages_what_a_pipe_brings(shell: Terminal) -> None:
    run(shell, "seq -f line-%g 500 | less", "line-30")
    shell.type("G")
    shell.read_until("line-500")
    shell.type("q")
    shell.read_until(PROMPT)


def test_vi_edits_a_file_across_a_suspension(shell: Terminal, work: Path) -> None:
    run(shell, "vi notes", "~")
    shell.type(f"ifirst{ESCAPE}:stop!\n")
    shell.read_until("Stopped")
    run(shell, "fg", "first")
    shell.type(f"osecond{ESCAPE}:wq\n")
    shell.read_until(PROMPT)
    assert (work / "notes").read_text() == "first\nsecond\n"


def test_a_shell_runs_on_a_pseudo_terminal_inside(shell: Terminal) -> None:
    run(shell, 'PS1=inner\\> python3 -c \'import pty; pty.spawn(["bash", "--norc"])\'', "inner>")
    run(shell, "tty", "/dev/pts/1")
    start_in_foreground(shell, "sleep 100")
    shell.type(CTRL_C)
    shell.read_until("inner>")
    run(shell, "exit", PROMPT)


def test_ps_knows_the_terminal_and_its_foreground(shell: Terminal) -> None:
    run(shell, "ps -o tty=,stat= -C ps | tr -s ' SR' _", "pts/0_+")
