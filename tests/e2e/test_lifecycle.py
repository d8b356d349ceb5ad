"""However a sandbox ends it leaves nothing behind, and while idle it costs nothing."""

import os
import signal
import socket
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.loopback import connect
from tests.support.process_tree import Process, process_tree
from tests.support.runner import Running, wait_until
from tests.support.settings import OTHER_MODES

pytestmark = pytest.mark.also_under(*OTHER_MODES)


@pytest.fixture
def server(sandbox: Sandbox, tcp_server: Path, host_port: int, guest_port: int) -> Iterator[Running]:
    """A sandbox with every service, a detached process, a blocked pipe and a listener."""
    runner = sandbox(network={"mode": "proxy", "publish": [f"{host_port}:{guest_port}"]})
    script = f"echo kept >file; setsid sleep 100 | cat & python3 {tcp_server} echo 127.0.0.1 {guest_port} 2"
    with runner.start("sh", "-c", script) as running:
        running.read_until("ready\n")
        wait_until(lambda: {"sleep", "cat"} <= {process.name for process in process_tree(running.pid)}, "all started")
        yield running


def survivors(processes: list[Process]) -> list[Process]:
    return [process for process in processes if process.is_alive()]


@as_both_users
def test_killing_the_launcher_leaves_no_process_or_port(server: Running, host_port: int, work: Path) -> None:
    processes = process_tree(server.pid)
    assert survivors(processes) == processes
    server.process.kill()
    assert server.finish().status == 128 + signal.SIGKILL
    wait_until(lambda: not survivors(processes), "every process has gone")
    socket.create_server(("127.0.0.1", host_port)).close()
    assert (work / "file").read_text() == "kept\n"


@as_both_users
@pytest.mark.parametrize("service", ["core", "fs", "net"])
def test_a_service_that_dies_ends_the_sandbox_with_125_and_is_named(service: str, server: Running) -> None:
    processes = process_tree(server.pid)
    (victim,) = (process for process in processes if process.name == f"liteshield-{service}")
    os.kill(victim.pid, signal.SIGKILL)
    result = server.finish()
    assert result.status == 125
    assert service in result.stderr.replace("-", " ").split()
    assert survivors(processes) == []


def test_background_processes_end_with_the_workload(sandbox: Sandbox) -> None:
    with sandbox().start("sh", "-c", "setsid sleep 100 & read line; exit 5") as running:
        wait_until(lambda: "sleep" in {process.name for process in process_tree(running.pid)}, "sleep has started")
        processes = process_tree(running.pid)
        assert running.finish("go\n").status == 5
    assert survivors(processes) == []


def test_an_idle_sandbox_is_never_scheduled(server: Running, host_port: int) -> None:
    def stays_still_for(seconds: float) -> bool:
        processes = process_tree(server.pid)
        before = [process.activity() for process in processes]
        time.sleep(seconds)
        return [process.activity() for process in processes] == before

    with connect(host_port) as connection:
        connection.sendall(b"x")
        assert connection.recv(1) == b"x"
        wait_until(lambda: stays_still_for(0.3), "the sandbox settles")
        assert stays_still_for(2)
        connection.sendall(b"y")
        assert connection.recv(1) == b"y"
