"""`stop`, `start`, `run` and `logs --since`, and what is kept of logs and events."""

import datetime
import json
import os
import signal

import pytest

from liteshield.compose.events_file import FILE_BYTES
from tests.support.compositions import Project, idle, redis, shell
from tests.support.runner import wait_until
from tests.support.slow import slow


@pytest.mark.slow
def test_start_brings_back_what_a_workload_needs_and_an_attached_up_waits_for_it(project: Project) -> None:
    project.write(
        job=shell("echo ran", job=True), base=idle(restart="always"), top=idle(depends_on=["base", "job"]), apart=idle()
    )
    with project.command.start("up") as attached:
        project.await_row("top", state="running")
        project.succeed("stop")
        assert set(project.pids().values()) == {None}
        project.succeed("start", "top")
        assert {name for name, pid in project.pids().items() if pid} == {"base", "top"}
        project.succeed("down")
        assert attached.finish().status == 0
    assert project.run("logs", "job").output.count("ran") == 1


def test_a_reload_leaves_a_stopped_workload_stopped_and_start_takes_its_new_definition(project: Project) -> None:
    project.up(app=idle())
    project.succeed("stop", "app")
    result = project.reload(app=shell("echo new; exec sleep infinity", replicas=2))
    assert (result.status, result.stderr) == (0, "app: updated, and left stopped\n")
    assert project.pids() == {"app": None}
    project.succeed("start")
    for name in ("app.1", "app.2"):
        project.await_log(name, "new")


def test_run_has_the_workloads_policy_and_a_sandbox_of_its_own(project: Project, host_port: int) -> None:
    network = {"mode": "proxy", "allow": ["cache:6379"], "publish": [f"{host_port}:80"]}
    project.up(
        cache=redis(),
        app=shell("touch /tmp/own; exec sleep infinity", network=network),
        job=shell("echo again", job=True),
    )
    script = 'redis-cli -h cache ping; echo "$PWD $A"; ls; cat; exit 7'
    result = project.run("run", "-e", "A=b", "-w", "/tmp", "app", "--", "sh", "-c", script, text="typed\n")
    assert (result.status, result.stdout) == (7, "PONG\n/tmp b\ntyped\n")
    assert project.run("run", "job").output == "again\n"
    assert project.run("run", "--timeout", "100ms", "app").status == 124
    with project.command.start("run", "app", "sh", "-c", "echo began; exec sleep infinity") as running:
        running.read_until("began")
        project.succeed("down")
        assert running.finish().status == 137


@pytest.mark.parametrize(
    ("engine", "mode"),
    [
        ("userspace", "none"),
        *(slow("userspace", mode) for mode in ("proxy", "switch", "stack")),
        *(slow("host", mode) for mode in ("none", "proxy", "switch")),
    ],
)
def test_run_reaches_its_own_workload_by_name_and_no_other(project: Project, engine: str, mode: str) -> None:
    project.up(cache=redis(engine=engine, network={"mode": mode}), other=redis())
    script = "redis-cli -h cache ping; hostname; redis-cli -h other ping || redis-cli ping || echo neither"
    assert project.run("run", "cache", "--", "sh", "-c", script).output == "PONG\ncache.run\nneither\n"


def test_the_logs_of_a_crash_outlast_the_next_up_and_since_leaves_them_out(project: Project) -> None:
    project.up(app=shell("echo before; exec sleep infinity"), dropped=idle())
    project.await_log("app", "before")
    processes = project.processes()
    os.kill(processes[0].pid, signal.SIGKILL)
    wait_until(lambda: not any(process.is_alive() for process in processes), "all have ended")
    crash = datetime.datetime.now(datetime.UTC).isoformat()
    project.up(app=shell("echo after; exec sleep infinity"))
    project.await_log("app", "after")
    assert project.run("logs", "--since", "1h").output == "app | before\napp | after\n"
    assert project.run("logs", "--since", crash).output == "app | after\n"
    assert project.run("logs", "--since", "21000101").output == ""
    assert "neither a duration" in project.run("logs", "--since", "yesterday").stderr


def test_a_full_events_file_is_rotated_and_loses_nothing(project: Project) -> None:
    file = project.folder / "events.jsonl"
    file.write_bytes(b"\n" * (FILE_BYTES - 10))
    file.chmod(0o666)
    script = "for name in a b c d; do echo >/usr/$name; sleep 0.05; done; exec sleep infinity"
    project.up("--events", file, app=shell(script))
    project.await_row("app", denials=4)
    project.succeed("down")
    lines = file.with_suffix(".jsonl.1").read_text().split("\n") + file.read_text().split("\n")
    assert [json.loads(line)["target"] for line in lines if line] == ["/usr/a", "/usr/b", "/usr/c", "/usr/d"]
    assert file.stat().st_size < 1000
