"""Replicas behind one name and one port, and changes that lose no request."""

import contextlib
import socket
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pytest

from tests.support.compositions import Project, idle, shell
from tests.support.kvm import with_kvm
from tests.support.runner import TIMEOUT, wait_until

# It has no handler for TERM, so whatever it is serving when that comes is lost.
_SERVER = """
import os, socket, time
time.sleep(0.2)
listener = socket.create_server(("", 8000))
identity = f"{os.environ['RELEASE']}-{os.urandom(4).hex()}"
while True:
    with listener.accept()[0] as client:
        if client.recv(1000):
            client.sendall(f"HTTP/1.0 {os.environ['STATUS']} -\\r\\n\\r\\n{identity}".encode())
"""


def web(port: int, release: str, status: int = 200, mode: str = "proxy", **keys: Any) -> dict[str, Any]:
    check = {"http": 8000, "interval": "50ms", "retries": 600 if status == 200 else 20}
    return {
        **idle(command=["python3", "-Sc", _SERVER], healthcheck=check, replicas=2),
        "environment": {"RELEASE": release, "STATUS": str(status)},
        "network": {"mode": mode, "publish": [f"{port}:8000"]},
        **keys,
    }


def fetch(port: int) -> str:
    """Who answered, or what went wrong."""
    try:
        with socket.create_connection(("127.0.0.1", port), TIMEOUT) as client, client.makefile("rb") as answer:
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return answer.read().decode().partition("\r\n\r\n")[2] or "empty"
    except OSError as error:
        return type(error).__name__


@contextlib.contextmanager
def steady_load(port: int, least: int = 100, pause: float = 0.005) -> Iterator[list[str]]:
    answers: list[str] = []
    ended = threading.Event()

    def ask() -> None:
        while not ended.wait(pause):
            answers.append(fetch(port))

    clients = [threading.Thread(target=ask) for _ in range(4)]
    for client in clients:
        client.start()
    try:
        wait_until(lambda: len(answers) > 20, "the load has begun")
        yield answers
        wanted = max(least, len(answers) + 20)
        wait_until(lambda: len(answers) >= wanted, "enough requests are made")
    finally:
        ended.set()
        for client in clients:
            client.join()


def releases(answers: list[str]) -> set[str]:
    return {answer.partition("-")[0] for answer in answers}


@pytest.mark.parametrize(
    "keys",
    [
        pytest.param({}, id="proxy"),
        pytest.param({"engine": "kvm"}, id="kvm", marks=[pytest.mark.slow, pytest.mark.kvm]),
        pytest.param({"mode": "switch"}, id="switch", marks=pytest.mark.slow),
        pytest.param({"mode": "stack"}, id="stack", marks=pytest.mark.slow),
        pytest.param(
            {"engine": "host", "mode": "switch"}, id="host", marks=[pytest.mark.slow, pytest.mark.needs_namespaces]
        ),
    ],
)
def test_a_reload_replaces_one_replica_at_a_time(project: Project, host_port: int, keys: dict[str, Any]) -> None:
    if keys.get("engine") == "kvm":
        project = replace(project, command=with_kvm(project.command))
    project.up(web=web(host_port, "old", **keys), other=idle())
    before = project.pids()
    assert before.keys() == {"web.1", "web.2", "other"}
    with steady_load(host_port) as answers:
        result = project.reload(web=web(host_port, "new", **keys), other=idle())
    assert releases(answers) == {"old", "new"}, Counter(answers)
    assert len(set(answers)) == 4
    steps = [line for line in result.stderr.splitlines() if line.endswith(("healthy", "stopping"))]
    assert steps == ["web.3: healthy", "web.1: stopping", "web.1: healthy", "web.2: stopping"]
    after = project.ps()
    assert after["other"]["pid"] == before["other"]
    assert [(row["workload"], row["restarts"]) for row in after.values()] == [("web", 1), ("web", 1), ("other", 0)]


@pytest.mark.slow
def test_none_of_ten_thousand_requests_is_lost(project: Project, host_port: int) -> None:
    project.up(web=web(host_port, "0"))
    with steady_load(host_port, pause=0) as answers:
        rounds = 0
        while len(answers) < 10_000:
            rounds += 1
            assert project.reload(web=web(host_port, str(rounds))).status == 0
    assert releases(answers) == set(map(str, range(rounds + 1))), Counter(answers)


def test_a_failed_job_or_check_leaves_the_old_replicas_serving(project: Project, host_port: int) -> None:
    def release(name: str, job_code: int, status: int) -> dict[str, dict[str, Any]]:
        migrate = shell(f"echo migrated to {name}; exit {job_code}", job=True)
        return {"migrate": migrate, "web": web(host_port, name, status, depends_on=["migrate"])}

    project.up(**release("old", 0, 200))
    before = project.pids()
    with steady_load(host_port, pause=0.05) as answers:
        by_job, by_check = project.reload(**release("bad", 3, 200)), project.reload(**release("ill", 0, 500))
    assert (by_job.status, by_check.status) == (1, 1)
    assert "the job migrate exited with 3; the previous definitions are back in place" in by_job.stderr
    assert "web.3 is unhealthy" in by_check.stderr
    assert releases(answers) == {"old"}
    assert project.pids() == before
    assert project.run("ps", "--check").status == 0
    assert project.run("logs", "migrate").output.count("migrated to old") == 1


def test_the_last_replica_serves_until_those_that_follow_it_are_ready(project: Project, host_port: int) -> None:
    project.up(web=web(host_port, "old", replicas=3))
    project.succeed("kill", "web.1", "web.2")
    for name in ("web.1", "web.2"):
        project.await_row(name, state="exited")
    survivor = project.pids()["web.3"]
    assert project.reload(web=web(host_port, "bad", command=["false"])).status == 1
    assert project.pids()["web.3"] == survivor


def test_a_replica_that_has_ended_does_not_fail_a_reload(project: Project) -> None:
    def app(check: str) -> dict[str, Any]:
        return idle(replicas=2, secrets={"token": {"file": "./token"}}, healthcheck={"command": [check]})

    (project.folder / "token").write_text("old")
    project.up(app=app("true"))
    project.succeed("kill", "app.1")
    project.await_row("app.1", state="exited")
    assert project.reload(app=app("echo")).status == 0
    (project.folder / "token").write_text("new")
    project.succeed("reload")
    assert [row["ready"] for row in project.ps().values()] == [True, True]


def test_the_port_of_a_lone_workload_stays_open_until_it_is_stopped(project: Project, host_port: int) -> None:
    project.up(web=web(host_port, "old", replicas=1))
    with steady_load(host_port) as answers:
        assert project.reload(web=web(host_port, "new", replicas=1)).status == 0
        project.succeed("restart")
    assert releases(answers) == {"old", "new"}, Counter(answers)
    project.succeed("stop")
    assert fetch(host_port) == "ConnectionRefusedError"
    assert project.run("ps", "--check").status == 1
    project.succeed("start", "web")
    assert fetch(host_port).startswith("new")


def test_other_workloads_reach_all_replicas_by_one_name(project: Project, host_port: int) -> None:
    script = """
import socket, time
while True:
    with socket.create_connection(("web", 8000)) as client:
        client.sendall(b"GET")
        print(client.makefile().read().split()[-1], flush=True)
    time.sleep(0.0037)
"""
    client = idle(
        command=["python3", "-Sc", script], depends_on=["web"], network={"mode": "proxy", "allow": ["web:8000"]}
    )
    project.up(web=web(host_port, "old"), client=client)
    project.await_log("client", "old", 60)
    assert project.reload(web=web(host_port, "new", replicas=3), client=client).status == 0
    log = project.state / "logs" / "client.log"
    wait_until(lambda: len({line.split()[2] for line in log.read_text().splitlines()}) == 5, "all have answered")
    assert project.reload(web=web(host_port, "new"), client=client).stderr.startswith("web: scaled from 3 to 2\n")
    assert [row["state"] for row in project.ps().values()] == ["running"] * 3


@pytest.mark.needs_namespaces
def test_only_the_supervisor_needs_the_right_to_bind_port_80(project: Project) -> None:
    project.write(web=web(80, "low"))
    script = """
        trap '"$@" down' EXIT
        ip link set lo up
        setpriv --inh-caps=-all --ambient-caps=-all "$@" up -d
        setpriv --inh-caps=-all,+net_bind_service --ambient-caps=-all,+net_bind_service "$@" up -d
        curl -s http://127.0.0.1:80/ | cut -d- -f1
        "$@" ps | awk '/^web.1/ { print "/proc/" $4 "/status" }' | xargs grep CapAmb
    """
    own_network = ("unshare", "--map-current-user", "--keep-caps", "--net", "sh", "-c", script, "sh")
    result = replace(project.command, prefix=(*own_network, *project.command.prefix)).run()
    assert "cannot publish 127.0.0.1:80: Permission denied" in result.stderr
    assert result.output.split() == ["low", "CapAmb:", "0" * 16]
