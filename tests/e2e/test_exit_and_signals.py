"""How a run ends: exit codes, Ctrl-C and forwarded signals."""

import signal
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.runner import Comparison, Result, Runner
from tests.support.terminal import on_terminal

pytestmark = [as_both_users, pytest.mark.also_under("kvm")]

CTRL_C = "\x03"


@pytest.mark.parametrize("code", [0, 1, 42, 255])
def test_the_workloads_exit_code_is_passed_on(code: int, same_as_native: Comparison) -> None:
    assert same_as_native("sh", "-c", f"exit {code}") == Result(code, "", "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV], ids=lambda number: number.name)
def test_death_by_a_signal_gives_128_plus_its_number(number: signal.Signals, sandbox: Sandbox) -> None:
    with sandbox().start("sh", "-c", f"kill -{number.value} $$") as running:
        running.finish()
        assert running.process.returncode == 128 + number


@pytest.mark.parametrize(
    ("command", "code"), [("no-such-program", 127), ("./missing", 127), ("./plain", 126), ("/usr/bin", 126)]
)
def test_a_command_that_cannot_start_is_named_and_gets_the_shells_code(
    command: str, code: int, work: Path, native: Runner, sandbox: Sandbox
) -> None:
    (work / "plain").write_text("#!/bin/sh\n")
    result = sandbox().run(command)
    assert result.status == native.shell(command).status == code
    assert command in result.stderr
    assert result.stdout == ""


def test_having_no_command_gives_125(sandbox: Sandbox) -> None:
    result = sandbox().run()
    assert result.status == 125
    assert "command" in result.stderr


def test_ctrl_c_ends_a_foreground_pipeline(native: Runner, sandbox: Sandbox) -> None:
    for runner in (native, sandbox()):
        with on_terminal(runner, "sh", "-c", "cat | sed -u s/ping/pong/") as terminal:
            terminal.type("ping\n")
            terminal.read_until("pong")
            terminal.type(CTRL_C)
            assert terminal.job.finish().status == 128 + signal.SIGINT


def test_ctrl_c_reaches_the_workloads_children(native: Runner, sandbox: Sandbox) -> None:
    script = "trap : INT; sed -u s/ping/pong/; echo child ended with $?"
    for runner in (native, sandbox()):
        with on_terminal(runner, "sh", "-c", script) as terminal:
            terminal.type("ping\n")
            terminal.read_until("pong")
            terminal.type(CTRL_C)
            terminal.read_until("child ended with 130")
            assert terminal.job.finish().status == 0


def test_a_workload_that_handles_ctrl_c_gets_it_once_and_reads_on(native: Runner, sandbox: Sandbox) -> None:
    script = """
        use POSIX; $| = 1;
        my $count = 0;
        my $handler = sub { $count++; syswrite STDOUT, "interrupted\\n" };
        sigaction(SIGINT, POSIX::SigAction->new($handler, undef, SA_RESTART));
        print "ready\\n";
        my $line = <STDIN>;
        print "$count before $line";
    """
    for runner in (native, sandbox()):
        with on_terminal(runner, "perl", "-e", script) as terminal:
            terminal.read_until("ready")
            terminal.type(CTRL_C)
            terminal.read_until("interrupted")
            terminal.type("more\n")
            terminal.read_until("1 before more")
            assert terminal.job.finish().status == 0


@pytest.mark.parametrize("name", ["TERM", "HUP", "INT", "QUIT", "USR1", "USR2"])
def test_signals_are_forwarded_to_the_workloads_handler(name: str, native: Runner, sandbox: Sandbox) -> None:
    script = f'$| = 1; $SIG{{{name}}} = sub {{ print "got $_[0]"; exit 7 }}; print "ready\\n"; sleep 1 for 1..20'
    for runner in (native, sandbox()):
        with runner.start("perl", "-e", script) as running:
            running.read_until("ready\n")
            running.process.send_signal(signal.Signals[f"SIG{name}"])
            assert running.finish() == Result(7, f"got {name}", "")


def test_sigterm_ends_a_workload_that_has_no_handler(native: Runner, sandbox: Sandbox) -> None:
    for runner in (native, sandbox()):
        with runner.start("sh", "-c", "echo ready; exec sleep 60") as running:
            running.read_until("ready\n")
            running.process.send_signal(signal.SIGTERM)
            assert running.finish().status == 128 + signal.SIGTERM
