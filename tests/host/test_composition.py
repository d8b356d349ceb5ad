"""A workload of a composition in the host engine, with the sandboxes that join it."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.compositions import Project, redis
from tests.support.identity import as_both_users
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
