"""`run -d --name`, and `exec`, `cp`, `ps`, `logs` and `stop`."""

import json
import os
import signal
import termios
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.process_tree import parent_of, process_tree
from tests.support.runner import Runner, wait_until
from tests.support.terminal import COLUMNS, ROWS, on_terminal

pytestmark = pytest.mark.commands


@pytest.fixture
def name(cli: Runner) -> Iterator[str]:
    chosen = f"test-{os.urandom(6).hex()}"
    yield chosen
    cli.run("stop", "--timeout", "0", chosen)


@pytest.fixture
def box(cli: Runner, name: str) -> str:
    assert cli.run("run", "-d", "--name", name, "-w", "/tmp").output == ""
    return name


def listed(cli: Runner, name: str) -> dict | None:
    return next((each for each in json.loads(cli.run("ps", "--format", "json").output) if each["name"] == name), None)


def manager_of(cli: Runner, name: str) -> int:
    return parent_of(listed(cli, name)["pid"])


def runs(cli: Runner, box: str, program: str) -> bool:
    return cli.run("exec", box, "pgrep", "-x", program).status == 0


def test_commands_run_inside_as_they_would_in_a_shell(cli: Runner, native: Runner, box: str) -> None:
    shell = native.with_environment(**cli.environment, L=f"{cli.prefix[0]} exec", BOX=box, PASSED='é\n"')
    # The native client takes neither "=" in a flag nor a command that starts with "-", so Python serves the second.
    for flags in ("-e A=1 -e PASSED -e UNSET -w /usr --timeout 1m", "--env=A=1 -ePASSED -eUNSET -w/usr --timeout=1m"):
        done = shell.shell(
            f"""echo in | $L {flags} $BOX -- sh -c 'cat; echo "$A $PASSED ${{UNSET-none}} $PWD" >&2; exit 7'"""
        )
        assert (done.status, done.stdout, done.stderr) == (7, "in\n", '1 é\n" none /usr\n')
    assert shell.shell("seq 3 | while read n; do $L $BOX echo $n; done").output == "1\n2\n3\n"
    assert shell.shell("seq 3 | { $L $BOX sh -c 'read first'; cat; }").output == "2\n3\n"
    assert shell.shell("$L $BOX yes | head -n 1").output == "y\n"
    assert shell.shell("seq 300000 | $L $BOX cat | tail -n 1").output == "300000\n"
    assert shell.shell("$L $BOX sh -c 'echo a; echo b >&2; echo c' 2>&1").output == "a\nb\nc\n"
    assert "cannot write the command's output: No space" in shell.shell("$L $BOX echo lost >/dev/full").stderr
    assert "denied: openat" in cli.run("exec", box, "touch", "/usr/new").stderr
    for words, code, cause in [
        ((box, "absent"), 127, "cannot run"),
        (("-d", box, "absent"), 127, "cannot run"),
        (("--timeout", "100ms", box, "sleep", "100"), 124, "timed out"),
        (("--timeout", "soon", box, "true"), 125, "is not a duration"),
        ((f"{box}x", "true"), 125, f'did you mean "{box}"'),
    ]:
        done = cli.run("exec", *words)
        assert (done.status, cause in done.stderr) == (code, True), done


def test_daemons_stay_and_their_output_is_logged(cli: Runner, box: str) -> None:
    assert cli.run("exec", "-d", box, "--", "python3", "-u", "-m", "http.server", "8000").status == 0
    late = "(until [ -e go ]; do sleep 0.01; done; echo late) & echo early"
    assert cli.run("exec", box, "sh", "-c", late).output == "early\n"
    wait_until(lambda: cli.run("exec", box, "curl", "-sfo", "go", "localhost:8000").status == 0, "it serves")
    with cli.start("logs", "-f", box) as following:
        following.read_until("late\n")
        stopped = cli.run("stop", box)
        assert (stopped.status, following.finish().status) == (0, 0)
    assert "killed 1 process" in stopped.stderr
    assert listed(cli, box) is None


def test_signals_reach_the_command_and_a_killed_caller_takes_it_along(cli: Runner, box: str) -> None:
    script = "trap 'echo caught' TERM; (setsid sleep 100 &); echo ready; while :; do sleep 0.01; done"
    with cli.start("exec", box, "sh", "-c", script) as running:
        running.read_until("ready\n")
        running.process.terminate()
        running.read_until("caught\n")
    wait_until(lambda: not runs(cli, box, "sleep"), "its children have gone")


def test_an_interactive_shell_has_a_terminal_and_job_control(cli: Runner, box: str) -> None:
    with on_terminal(cli, "exec", "-e", "PS1=> ", box, "bash", "--norc") as terminal:
        terminal.read_until("> ")
        terminal.type("stty size\n")
        terminal.read_until(f"{ROWS} {COLUMNS}\r\n")
        termios.tcsetwinsize(terminal.master, (20, 70))
        terminal.type("until stty size | grep '^20 7'; do :; done; sh -c 'echo go$?; exec cat'\n")
        terminal.read_until("go0")
        terminal.type("\x1a")
        terminal.read_until("Stopped")
        terminal.type("exit 4\n")
        terminal.read_until("stopped jobs")
        terminal.type("exit 4\n")
        assert terminal.job.finish().status == 4
        assert termios.tcgetattr(terminal.master)[3] & termios.ICANON


@pytest.mark.parametrize("flag", ["-w /tmp", "--workdir=/tmp"], ids=["native", "python"])
def test_a_background_job_does_not_read_the_terminal(cli: Runner, native: Runner, box: str, flag: str) -> None:
    shell = native.with_environment(**cli.environment)
    script = f"{cli.prefix[0]} exec {flag} {box} sh -c 'cat >taken' & wait; read line; echo shell got $line"
    with on_terminal(shell, "bash", "-mc", script) as terminal:
        terminal.type("password\n")
        terminal.read_until("shell got password")
    assert cli.run("exec", box, "cat", "taken").output == ""


def test_a_sandbox_ends_with_the_process_that_relays_its_commands(cli: Runner, box: str) -> None:
    assert cli.run("exec", "-d", box, "sleep", "100").status == 0
    processes = process_tree(manager_of(cli, box))
    relay = next(each for each in processes if Path(f"/proc/{each.pid}/comm").read_text() == "liteshield-exec\n")
    os.kill(relay.pid, signal.SIGKILL)
    wait_until(lambda: not any(each.is_alive() for each in processes), "nothing is left")


def test_folders_are_copied_in_and_out(cli: Runner, native: Runner, box: str) -> None:
    assert (
        native.shell(
            "mkdir -p in/sub/empty; seq 50000 >in/sub/n; echo x >'in/a b'; chmod 550 in/sub/n; touch -d @1000 in/sub/n;"
            "ln -s /etc/passwd in/link; mkfifo in/fifo"
        ).status
        == 0
    )
    assert "in/fifo is no file" in cli.run("cp", "in", f"{box}:/tmp").stderr
    assert cli.run("cp", "in", f"{box}:/tmp").status == 0
    assert cli.run("cp", f"{box}:in", "out").output == ""
    assert cli.run("cp", f"{box}:/tmp/in/sub/.", ".").output == ""
    assert native.shell("rm in/fifo; diff -r --no-dereference in out && stat -c '%a %Y' n").output == "550 1000\n"
    for words, cause in [
        (("absent", f"{box}:/tmp"), "cannot read absent"),
        (("in", f"{box}:/usr"), "/usr/in: mkdirat"),
        ((f"{box}:absent", "."), "absent: No such file"),
        ((f"{box}:in/sub/n", "absent/n"), "cannot write to absent"),
        (("in", "out"), "between the host and one sandbox"),
    ]:
        done = cli.run("cp", *words)
        assert (done.status, cause in done.stderr) == (1, True), done


def test_a_copy_out_follows_no_link_that_an_earlier_one_left(cli: Runner, work: Path, native: Runner, box: str) -> None:
    assert native.shell("mkdir out victim; echo own >victim/f").status == 0
    cli.run(
        "exec",
        box,
        "sh",
        "-c",
        "mkdir -p a b/d; ln -s ../victim a/d; ln -s ../victim/f a/f; echo x >b/d/f; echo x >b/f",
    )
    assert cli.run("cp", f"{box}:a/.", "out").status == 0
    assert cli.run("cp", f"{box}:b/d", "out").status == 1
    assert cli.run("cp", f"{box}:b/f", "out").status == 0
    assert ((work / "victim/f").read_text(), (work / "out/f").read_text()) == ("own\n", "x\n")


def test_a_named_sandbox_runs_its_command_and_keeps_its_changes(cli: Runner, native: Runner, name: str) -> None:
    assert native.shell("mkdir source").status == 0
    flags = (
        "-d",
        "--name",
        name,
        "-v",
        "source:/work:overlay",
        "-w",
        "/work",
        "--changes",
        "out",
        "--report",
        "report",
    )
    assert cli.run("run", *flags, "sh", "-c", "echo begun; until [ -e made ]; do sleep 0.01; done; exit 6").status == 0
    assert "is running" in cli.run("run", *flags).stderr
    assert name in cli.run("ps").output
    cli.run("exec", name, "touch", "made")
    wait_until(lambda: listed(cli, name)["exit_code"] == 6, "it has ended")
    assert cli.run("logs", name).output == "begun\n"
    assert "has ended" in cli.run("exec", name, "true").stderr
    assert "made" in cli.run("changes", "list", "out").output
    assert json.loads((cli.directory / "report").read_text())["exit"] == 6


def test_one_that_cannot_start_says_why_and_leaves_no_name(cli: Runner, name: str) -> None:
    done = cli.run("run", "-d", "--name", name, "absent")
    assert (done.status, "cannot run" in done.stderr, listed(cli, name)) == (127, True, None)
    assert "go together" in cli.run("run", "-d", "true").stderr
    assert "is not a name" in cli.run("run", "-d", "--name", "../x").stderr


def test_a_killed_manager_leaves_nothing_and_frees_its_name(cli: Runner, box: str) -> None:
    with cli.start("exec", box, "sh", "-c", "echo ready; sleep 100") as running:
        running.read_until("ready\n")
        processes = process_tree(manager_of(cli, box))
        os.kill(processes[0].pid, signal.SIGKILL)
        assert running.finish().status == 125
    wait_until(lambda: not any(each.is_alive() for each in processes), "nothing is left")
    assert listed(cli, box)["state"] == "exited"
    assert cli.run("run", "-d", "--name", box).status == 0
    assert cli.run("exec", box, "echo", "again").output == "again\n"
