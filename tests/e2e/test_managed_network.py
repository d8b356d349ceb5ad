"""The network of a sandbox that a manager joins and updates."""

import json
import os
import select
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from liteshield import Plan, compile_policy, load_policy
from liteshield.compiler.peer_sockets import with_peer_socket
from liteshield.manager.sandbox import Sandbox
from tests.support.bundles import host_mount
from tests.support.runner import TIMEOUT, read_until

SENDER = """
import errno, socket, sys
sender = socket.socket(type=socket.SOCK_DGRAM)
sender.connect(("host.liteshield.internal", int(sys.argv[1])))
while sys.stdin.readline():
    try:
        sender.send(b"ping")
        print(sender.recv(9).decode(), flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
"""


def plan_of(folder: Path, **keys: Any) -> Plan:
    (folder / "policy.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], **keys}))
    return compile_policy(load_policy(folder / "policy.yaml"))


@contextmanager
def managed(plan: Plan) -> Iterator[tuple[Sandbox, socket.socket, int]]:
    """The sandbox, our end of its standard input and output, and its own."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        box = Sandbox(plan, theirs.fileno(), theirs.fileno(), sys.stderr.fileno(), {})
        try:
            assert box.wait_ready(TIMEOUT)
            yield box, ours, theirs.fileno()
        finally:
            box.close()


@pytest.mark.parametrize("mode", ["proxy", "switch"])
def test_a_rule_that_is_withdrawn_stops_a_socket_that_was_using_it(tmp_path: Path, mode: str) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(TIMEOUT)
        port = server.getsockname()[1]

        def allowing(*rules: str) -> Plan:
            command = ["/usr/bin/python3", "-c", SENDER, str(port)]
            return plan_of(tmp_path, command=command, network={"mode": mode, "allow": rules})

        with managed(allowing(f"host:{port}/udp")) as (box, streams, _):
            streams.sendall(b"\n")
            server.sendto(b"pong", server.recvfrom(9)[1])
            assert read_until(streams.fileno(), "\n") == "pong\n"
            box.update(allowing())
            streams.sendall(b"\n")
            assert read_until(streams.fileno(), "\n") == "ENETUNREACH\n"
            assert not select.select([server], [], [], 0)[0]


def test_a_joined_command_reaches_the_workloads_sockets_and_the_hosts(tmp_path: Path, sources: Path) -> None:
    for name in ("peers", "shared"):
        (tmp_path / name).mkdir(0o700)
    mounts = [host_mount("/programs", sources), host_mount("/shared", tmp_path / "shared") | {"sockets": True}]
    command = ["/usr/bin/python3", "/programs/greeter.py", "/run/own"]
    plan = with_peer_socket(plan_of(tmp_path, command=command, filesystem=mounts), tmp_path / "peers", "web", ["web"])
    folder = os.open(tmp_path / "shared", os.O_PATH)
    with socket.create_server(f"/proc/self/fd/{folder}/host", family=socket.AF_UNIX) as server:
        os.close(folder)
        server.settimeout(TIMEOUT)
        with managed(plan) as (box, streams, inside):
            read_until(streams.fileno(), "ready\n")
            dial = ["/usr/bin/python3", "/programs/dial.py", "/run/own", "/shared/host"]
            box.join(dial, inside, inside, sys.stderr.fileno())
            for _ in range(2):
                with server.accept()[0] as client:
                    client.sendall(b"host\n")
            assert read_until(streams.fileno(), "host\n") == "/run/own\nhost\n"
