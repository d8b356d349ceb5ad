"""A workload that meets a limit does not take its neighbour with it."""

import pytest

from tests.support.cgroups import Cgroups
from tests.support.compositions import Project, idle, redis, shell
from tests.support.identity import ROOT, needs_root
from tests.support.loopback import connect

FORKING = """
import os, time
while True:
    try:
        if os.fork() == 0:
            time.sleep(1000)
    except BlockingIOError:
        print("refused", flush=True)
        time.sleep(1000)
"""


@needs_root
@pytest.mark.parametrize("identity", [ROOT], ids=["root"])
@pytest.mark.usefixtures("cgroups")
def test_each_meets_its_limit_and_the_neighbour_keeps_serving(project: Project, host_port: int) -> None:
    def on_signal(script: str, **resources: object) -> dict[str, object]:
        waiting = "sleep 1000 & trap 'kill $!' USR1; echo ready; wait"
        return shell(f"{waiting}; {script}", resources=resources, environment={"FORKING": FORKING})

    project.up(
        neighbour=redis(network={"mode": "proxy", "publish": [f"{host_port}:6379"]}),
        glutton=on_signal("exec tail /dev/zero", memory="32M"),
        forker=on_signal('exec python3 -c "$FORKING"', pids=12),
        spinner=on_signal("i=0; while [ $((i += 1)) -lt 50000 ]; do :; done; echo spun; while :; do :; done", cpus=0.1),
    )
    neighbour = project.pids()["neighbour"]
    with connect(host_port) as client:
        for name in ("glutton", "forker", "spinner"):
            project.await_log(name, "ready")
        project.succeed("kill", "-s", "USR1", "glutton", "forker", "spinner")
        for name, sign in (("glutton", "exited"), ("forker", "refused"), ("spinner", "spun")):
            project.await_log(name, sign)
            client.sendall(b"PING\r\n")
            assert client.recv(16) == b"+PONG\r\n"
    met = {name: row["limits_reached"] for name, row in project.ps().items()}
    assert met == {"neighbour": [], "glutton": [], "forker": ["pids"], "spinner": ["cpus"]}
    assert "running (met pids)" in project.run("ps").output
    project.succeed("kill", "-s", "KILL", "forker")
    project.succeed("kill", "-s", "TERM", "spinner")
    rows = {name: project.await_row(name, state="exited") for name in ("glutton", "forker", "spinner")}
    assert {name: (row["reason"], row["limits"]) for name, row in rows.items()} == {
        "glutton": ("oom", ["memory"]),
        "forker": ("exit", ["pids"]),
        "spinner": ("exit", ["cpus"]),
    }
    assert "glutton * exited with 137 (oom), having met its limit on memory" in project.run("logs", "glutton").output
    assert project.pids()["neighbour"] == neighbour


def test_a_limit_that_cannot_be_enforced_is_refused_once_before_any_start(project: Project, cgroups: Cgroups) -> None:
    project.write(first=idle(), db=idle(resources={"memory": "64M"}), web=idle(resources={"memory": "128M"}))
    for directory in cgroups.directories:
        directory.chmod(0o555)
    result = project.run("up", "-d", preexec_fn=cgroups.enter)
    error, hint = result.stderr.splitlines()
    assert "error: cannot enforce `resources.memory` of db, web: cannot make a cgroup" in error
    assert (result.status, hint.endswith("or remove the limit")) == (1, True)
    assert not (project.state / "logs").exists()


def test_a_workload_that_outlasts_its_timeout_is_ended_and_restarted(project: Project) -> None:
    project.up(spinner=shell("exec sleep 1000", resources={"timeout": "2s"}, restart="on-failure"))
    project.await_log("spinner", "restarting")
    row = project.ps()["spinner"]
    assert (row["exit_code"], row["reason"], row["limits"]) == (124, "timeout", ["timeout"])
