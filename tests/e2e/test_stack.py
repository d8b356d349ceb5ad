"""A sample of `mode: stack`, through the NAT service and on a tap. tests/stack has the rest."""

import json
import os
import random
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import tap
from tests.support.bundles import Sandbox
from tests.support.loopback import connect, receive_all
from tests.support.process_tree import process_tree
from tests.support.runner import TIMEOUT, Runner, wait_until

pytestmark = pytest.mark.stack

PAYLOAD = random.Random(0).randbytes(2 << 20)


def assert_echoes(connection: socket.socket) -> None:
    with ThreadPoolExecutor(1) as pool:
        echoed = pool.submit(receive_all, connection)
        connection.sendall(PAYLOAD)
        connection.shutdown(socket.SHUT_WR)
        is_intact = echoed.result() == PAYLOAD
    assert is_intact


@pytest.fixture
def published(sandbox: Sandbox, host_port: int) -> Runner:
    return sandbox(network={"mode": "stack", "publish": [f"{host_port}:80"]})


@pytest.fixture
def private_tap() -> Iterator[None]:
    with tap.private_tap():
        yield


def test_the_nat_service_brings_a_client_and_ends_with_the_sandbox(
    published: Runner, tcp_server: Path, host_port: int
) -> None:
    with published.start("python3", tcp_server, "echo", "127.0.0.1", 80, 1) as server:
        server.read_until("ready\n")
        processes = process_tree(server.pid)
        with connect(host_port) as connection:
            assert_echoes(connection)
        assert server.finish().status == 0
    assert not [process for process in processes if process.is_alive()]


def test_a_nat_service_that_dies_ends_the_sandbox_with_125(published: Runner) -> None:
    with published.start("sh", "-c", "echo ready; sleep 100") as running:
        running.read_until("ready\n")
        wait_until(lambda: "liteshield-link" in {each.name for each in process_tree(running.pid)}, "it is named")
        (nat,) = (process for process in process_tree(running.pid) if process.name == "liteshield-link")
        os.kill(nat.pid, signal.SIGKILL)
        result = running.finish()
    assert result.status == 125
    assert "carrier service was killed" in result.stderr


def test_flags_keep_the_mode_and_only_what_they_allow_leaves(cli: Runner, work: Path) -> None:
    (work / "stack.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], "network": {"mode": "stack"}}))
    script = """
import socket, sys
for port in sys.argv[1:]:
    print(socket.socket().connect_ex(("host.liteshield.internal", int(port))), flush=True)
input()
"""
    with socket.create_server(("127.0.0.1", 0)) as allowed, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [server.getsockname()[1] for server in (allowed, other)]
        flags = ("-p", "stack.yaml", "--allow", f"host:{ports[0]}")
        with cli.start("run", *flags, "--", "python3", "-c", script, *ports) as running:
            assert running.read_until("\n") + running.read_until("\n") == "0\n101\n"
            assert "liteshield-link" in {process.name for process in process_tree(running.pid)}


@pytest.mark.usefixtures("private_tap")
def test_a_tap_serves_both_families_with_no_nat_service(sandbox: Sandbox, tcp_server: Path) -> None:
    runner = tap.as_its_owner(sandbox(network=tap.on_tap(publish=["0.0.0.0:80:8080", "[::]:80:8080"])))
    with runner.start("python3", tcp_server, "echo", "::", 8080, 2) as server:
        server.read_until("ready\n")
        assert "liteshield-link" not in {process.name for process in process_tree(server.pid)}
        for address in tap.OWN.values():
            with socket.create_connection((address, 80), TIMEOUT) as connection:
                assert_echoes(connection)
        assert server.finish().status == 0
