"""A workload of a composition in the host engine, with the sandboxes that join it."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.compositions import Project, redis
from tests.support.identity import as_both_users
from tests.support.loopback import connect, free_port
from tests.support.runner import Runner


@pytest.fixture
def project(cli: Runner, work: Path) -> Iterator[Project]:
    project = Project(cli.with_prefix("compose", "--state-dir", work / "state"), work, work / "state")
    yield project
    project.succeed("down")


@as_both_users
def test_checks_and_exec_share_the_files_network_and_secrets_and_a_change_restarts(project: Project) -> None:
    (project.folder / "password").write_text("hunter2")
    cache = redis(
        engine="host",
        command=["redis-server", "--save", "", "--unixsocket", "/run/redis", "--pidfile", "/tmp/pid"],
        healthcheck={"command": ["redis-cli", "-e", "ping"], "interval": "100ms", "retries": 300},
        secrets={"password": {"file": "./password", "env": "SECRET"}},
        filesystem=[{"path": "/proc/meminfo", "type": "hidden"}],
        syscalls={"block": ["getppid"]},
    )
    project.up(cache=cache)
    script = "redis-cli -s /run/redis ping; cat /tmp/pid /run/secrets/password /proc/meminfo; echo $SECRET $PPID"
    assert project.run("exec", "cache", "--", "sh", "-c", script).stdout == "PONG\n2\nhunter2hunter2 1\n"
    assert project.run("exec", "cache", "--", "sh", "-c", "exec cat /proc/[0-9]*/comm").output == "cat\n"

    before = project.pids()
    assert (project.reload(cache=cache).status, project.pids()) == (0, before)
    assert project.reload(cache=cache | {"syscalls": {"block": ["getppid", "sync"]}}).status == 0
    assert project.await_row("cache", health="healthy")["pid"] != before["cache"]


@pytest.mark.parametrize("mode", ["proxy", "switch"])
def test_workloads_of_both_engines_reach_each_other_and_so_does_exec(project: Project, mode: str) -> None:
    port = free_port()
    check = {"command": ["redis-cli", "-e", "ping"], "interval": "100ms", "retries": 300}
    network = {"mode": mode, "publish": [f"{port}:6379"], "allow": ["plain:6379"]}
    project.up(
        cache=redis(engine="host", healthcheck=check, network=network),
        plain=redis(network={"mode": "proxy", "allow": ["cache:6379"]}),
        closed=redis(engine="host"),
    )
    with connect(port) as client:
        client.sendall(b"set greeting hello\r\n")
        assert client.recv(99) == b"+OK\r\n"
    assert project.run("exec", "plain", "--", "redis-cli", "-h", "cache", "get", "greeting").output == "hello\n"
    script = "redis-cli get greeting; redis-cli -h plain dbsize; redis-cli -h closed ping; redis-cli -p 1 ping"
    result = project.run("exec", "cache", "--", "sh", "-c", script)
    assert result.stdout == "hello\n0\n"
    assert 'denied: lookup("closed")' in result.stderr
    assert "Connection refused" in result.stderr
