"""What the NAT service must pass on besides bytes, and that it keeps nothing of what has ended."""

import asyncio
import os
import socket
import struct
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from liteshield import compile_policy
from liteshield.compiler.peer_sockets import with_peer_socket
from liteshield.compiler.plan import Plan
from liteshield.errors import Origin
from liteshield.manager.sandbox import Sandbox as Managed
from liteshield.peer_probe import probe_port
from liteshield.policy.layer import Layer
from liteshield.policy.loader import load_layers
from liteshield.policy.merging import merge
from tests.support.bundles import Sandbox
from tests.support.identity import needs_root
from tests.support.loopback import connect, free_port, receive_all
from tests.support.process_tree import process_tree
from tests.support.runner import TIMEOUT, read_until, wait_until


def descriptors_of_nat_service(root: int) -> int:
    (nat,) = (process for process in process_tree(root) if process.name == "liteshield-link")
    return len(os.listdir(f"/proc/{nat.pid}/fd"))


def test_a_clients_reset_reaches_the_server(sandbox: Sandbox) -> None:
    port = free_port()
    script = """
import socket
client = socket.create_server(("", 80)).accept()[0]
client.sendall(b"!")
client.recv(1)
"""
    with sandbox(network={"mode": "stack", "publish": [f"{port}:80"]}).start("python3", "-c", script) as server:
        wait_until(lambda: len(process_tree(server.pid)) > 4, "the port is bound")
        with connect(port) as connection:
            assert connection.recv(1) == b"!"
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert "ConnectionResetError" in server.finish().stderr


@needs_root
def test_sockets_close_although_their_clients_stay(sandbox: Sandbox, tcp_server: Path) -> None:
    port = free_port()
    runner = sandbox(network={"mode": "stack", "publish": [f"{port}:80"]})
    with runner.start("python3", tcp_server, "tell_peer", "0.0.0.0", 80, 501) as server, ExitStack() as stack:
        server.read_until("ready\n")
        before = descriptors_of_nat_service(server.pid)
        clients = [stack.enter_context(connect(port)) for _ in range(500)]
        assert all(receive_all(client).decode() == f"127.0.0.1 {client.getsockname()[1]}" for client in clients)
        wait_until(lambda: descriptors_of_nat_service(server.pid) == before, "the NAT service has closed them")


@needs_root
def test_a_udp_socket_closes_with_the_guests(sandbox: Sandbox) -> None:
    script = """
import socket, sys
with socket.socket(type=socket.SOCK_DGRAM) as client:
    client.sendto(b"!", ("host.liteshield.internal", int(sys.argv[1])))
    input()
input()
"""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(TIMEOUT)
        port = server.getsockname()[1]
        runner = sandbox(network={"mode": "stack", "allow": [f"host:{port}/udp"]})
        with runner.start("python3", "-c", script, port) as running:
            assert server.recv(1) == b"!"
            during = descriptors_of_nat_service(running.pid)
            running.send("\n")
            wait_until(lambda: descriptors_of_nat_service(running.pid) == during - 1, "the NAT service has closed it")


def test_a_peer_socket_works_beside_the_stack_and_a_withdrawn_rule_ends_its_connection(tmp_path: Path) -> None:
    script = """
import socket, sys
listener = socket.create_server(("", 80))
way_out = socket.create_connection(("host.liteshield.internal", int(sys.argv[1])))
print("ready", flush=True)
try:
    way_out.recv(1)
except ConnectionResetError:
    print("reset", flush=True)
input()
"""
    tmp_path.chmod(0o700)
    with ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = server.getsockname()[1]

        def allowing(*rules: str) -> Plan:
            keys = {"command": ["python3", "-c", script, str(port)], "network": {"mode": "stack", "allow": list(rules)}}
            layers = [*load_layers(["base"]), Layer.from_settings(keys, Origin.named("test"))]
            return with_peer_socket(compile_policy(merge(layers)), tmp_path, "web", ["web"])

        ours, theirs = map(stack.enter_context, socket.socketpair())
        box = Managed(allowing(f"host:{port}"), theirs.fileno(), theirs.fileno(), sys.stderr.fileno(), {})
        stack.callback(box.close)
        read_until(ours.fileno(), "ready\n")
        asyncio.run(asyncio.wait_for(probe_port(tmp_path, "web", 80), TIMEOUT))
        outside = stack.enter_context(server.accept()[0])
        outside.settimeout(TIMEOUT)
        box.update(allowing())
        assert read_until(ours.fileno(), "\n") == "reset\n"
        with pytest.raises(ConnectionResetError):
            outside.recv(1)
