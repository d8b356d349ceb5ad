"""`compose exec` and health check commands, which run inside a workload's sandbox or beside it."""

import signal

import pytest

from tests.support.compositions import Project, idle, redis, shell
from tests.support.dialogues import DIALOGUES
from tests.support.identity import ROOT, needs_root
from tests.support.runner import wait_until
from tests.support.terminal import COLUMNS, ROWS, on_terminal


def test_a_command_has_the_workloads_files_secrets_and_listeners_and_its_own_exit_code(project: Project) -> None:
    (project.folder / "key").write_text("hunter2")
    secrets = {"key": {"file": "./key", "env": "KEY"}}
    project.up(cache=redis(command=["sh", "-c", "echo kept >/tmp/note; exec redis-server"], secrets=secrets))
    script = "cat - /tmp/note /var/run/secrets/key; echo $KEY; redis-cli ping; echo problem >&2; exit 7"
    result = project.run("exec", "cache", "--", "sh", "-c", script, text="typed\n")
    assert (result.status, result.stdout, result.stderr) == (7, "typed\nkept\nhunter2hunter2\nPONG\n", "problem\n")
    statuses = [
        project.run("exec", *words).status
        for words in (("cache", "missing"), ("cache", "/etc/passwd"), ("other", "true"), ("cache", "--"), ("cache",))
    ]
    assert statuses == [127, 126, 125, 125, 125]
    assert not any(b"hunter2" in path.read_bytes() for path in project.state.rglob("*") if path.is_file())


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_the_other_side_sees_a_commands_stream_close_and_down_is_quiet(project: Project, engine: str) -> None:
    project.up(only=shell("sleep 1000; :", engine=engine))
    for dialogue in DIALOGUES:
        dialogue(lambda script, **options: project.command.start("exec", "only", "--", "sh", "-c", script, **options))
    assert "killed 1 process" in project.succeed("exec", "--separate", "only", "--", "sh", "-c", "sleep 1000 & :")
    project.succeed("down")
    assert "killed" not in (project.state / "logs/only.log").read_text()


def test_a_command_sees_the_others_and_may_leave_a_daemon(project: Project) -> None:
    project.up(only=idle(syscalls={"block": ["mkdir"]}))
    project.succeed(
        "exec", "-d", "-w", "/usr", "-e", "PORT=8000", "only", "sh", "-c", "exec python3 -u -m http.server $PORT"
    )
    project.await_log("only", "Serving")
    result = project.run(
        "exec", "only", "sh", "-c", "curl -s localhost:8000 | grep -c '>bin/'; pgrep -c sleep; mkdir /tmp/a"
    )
    assert (result.stdout, "denied: mkdir" in result.stderr) == ("1\n1\n", True)
    apart = project.run(
        "exec", "--separate", "-w", "/tmp", "--timeout", "1s", "only", "sh", "-c", "mkdir a; ls; pgrep sleep; sleep 100"
    )
    assert (apart.status, apart.stdout) == (124, "a\n")


def test_a_command_has_the_terminal_and_its_interrupt_key(project: Project) -> None:
    project.up(only=idle())
    script = "trap 'echo trapped' INT; stty size; sh -c 'echo $TERM; exec sleep 1000'; echo status $?; read x; exit $x"
    with on_terminal(project.command.with_environment(TERM="vt100"), "exec", "only", "sh", "-c", script) as terminal:
        assert terminal.read_until("vt100\r\n") == f"{ROWS} {COLUMNS}\r\nvt100\r\n"
        terminal.type("\x03")
        assert "trapped" in terminal.read_until("status 130")
        terminal.type("5\n")
        assert terminal.job.finish().status == 5


def test_a_command_ends_with_its_caller_and_with_its_workload(project: Project) -> None:
    project.up(only=idle())
    own = project.processes()
    waiting = ("exec", "only", "sh", "-c", "echo ready; exec sleep 1000")
    with project.command.start(*waiting) as caller:
        caller.read_until("ready\n")
        joined = [process for process in project.processes() if process.pid not in {each.pid for each in own}]
        joined = [process for process in joined if process.name != "liteshield-exec"]
        assert joined
        caller.process.send_signal(signal.SIGKILL)
        wait_until(lambda: not any(process.is_alive() for process in joined), "the command has ended")
    with project.command.start(*waiting) as caller:
        caller.read_until("ready\n")
        project.succeed("restart", "only")
        assert caller.finish().status == 137


def test_health_follows_a_check_that_the_workload_itself_could_not_run(project: Project) -> None:
    check = {"command": ["sh", "-c", "/bin/cat /tmp/well"], "interval": "100ms", "retries": 1, "start_period": "30s"}
    script = ": >/tmp/well; /bin/true || echo refused; kill -STOP $$"
    project.up(only=shell(script, syscalls={"block": ["execve"]}, healthcheck=check, stop_signal="KILL"))
    project.await_log("only", "refused")
    project.succeed("exec", "only", "rm", "/tmp/well")
    assert project.await_row("only", health="unhealthy")["restarts"] == 0
    assert project.run("ps", "--check").status == 1
    project.succeed("exec", "only", "touch", "/tmp/well")
    project.await_row("only", health="healthy")


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ({"command": ["sh", "-c", "echo not yet; exit 4"]}, ("its last health check:\n  not yet\n", "exited with 4")),
        ({"command": ["sleep", "1000"], "timeout": "200ms"}, ("its check took over 0.2 s",)),
    ],
)
def test_a_check_that_fails_or_hangs_says_so(project: Project, check: dict[str, object], said: tuple[str, ...]) -> None:
    project.write(only=idle(healthcheck=check | {"retries": 2, "interval": "10ms"}))
    result = project.run("up", "-d")
    assert result.status == 1
    assert [text for text in said if text not in result.stderr] == []


@needs_root
@pytest.mark.parametrize("identity", [ROOT])
def test_a_host_user_acts_for_workloads_checks_and_commands(project: Project) -> None:
    shared = project.folder / "shared"
    shared.mkdir()
    shared.chmod(0o777)
    user = idle(
        filesystem=[{"path": "/w", "type": "host", "source": "./shared", "mode": "rw"}],
        network={"mode": "proxy", "allow": ["cache:6379"]},
        depends_on=["cache"],
        healthcheck={"command": ["sh", "-c", "redis-cli -e -h cache ping >/w/checked"], "interval": "1h"},
    )
    project.up("--host-user", "nobody", cache=redis(), user=user)
    assert ((shared / "checked").owner(), (shared / "checked").read_text()) == ("nobody", "PONG\n")


def test_the_state_directory_is_hidden_from_a_workload_that_mounts_its_folder(project: Project) -> None:
    script = "cat /w/liteshield.yaml /w/state-*/liteshield-state | tail -c 2; echo; echo tried; exec sleep infinity"
    project.up(only=shell(script, filesystem=[{"path": "/w", "type": "host", "source": ".", "mode": "rw"}]))
    project.await_log("only", "tried")
    assert "only | }\n" in project.run("logs").output
    assert project.run("exec", "only", "cat", f"/w/{project.state.name}/logs/only.log").status == 1


def test_an_optional_mount_that_is_skipped_does_not_uncover_the_state_directory(project: Project) -> None:
    inside = f"/w/{project.state.name}"
    skipped = {"path": inside, "type": "host", "source": "./missing", "optional": True}
    project.up(only=idle(filesystem=[{"path": "/w", "type": "host", "source": "."}, skipped]))
    assert project.run("exec", "only", "cat", f"{inside}/liteshield-state").status == 1
