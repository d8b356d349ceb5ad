"""A guest neither signals the processes around its sandbox nor types into their terminal."""

import fcntl
import os
import struct
import termios
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.outside import Outside
from tests.support.runner import Runner
from tests.support.terminal import on_terminal


def from_shell(runner: Runner, script: str) -> Runner:
    """`script` starts the sandbox as "$@"."""
    return replace(runner, prefix=("sh", "-c", script, "sh", *runner.prefix))


@as_both_users
def test_no_signal_leaves_the_sandbox(confine: Sandbox, guests, outside: Outside) -> None:
    caller = from_shell(confine(), "trap 'echo signalled' USR1; \"$@\" $$; echo survived $?")
    limits = Path(f"/proc/{outside.bystander.pid}/limits")
    before = limits.read_text()
    output = caller.run(*guests["signals"], outside.bystander.pid).output
    assert output == "signalled itself in ['sub']\nsurvived 0\n"
    assert limits.read_text() == before
    outside.assert_untouched()


@as_both_users
@pytest.mark.parametrize("redirection", ["", "</dev/null"])
def test_the_callers_shell_reads_only_what_its_user_types(confine: Sandbox, guests, redirection: str) -> None:
    caller = from_shell(confine(), f'"$@" {redirection}; echo "ended $?"; read line </dev/tty; echo "read <$line>"')
    with on_terminal(caller, *guests["injection"]) as terminal:
        assert "tried" in terminal.read_until("ended 0")
        assert fcntl.ioctl(terminal.master, termios.TIOCGETD, bytes(4)) == struct.pack("i", termios.N_TTY)
        assert os.tcgetpgrp(terminal.master) == terminal.job.pid
        terminal.type("typed\n")
        assert terminal.read_until(">").endswith("read <typed>")
