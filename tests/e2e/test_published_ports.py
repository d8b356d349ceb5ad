"""Clients on the host reach listeners on the private loopback through `network.publish`."""

import hashlib
import random
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.loopback import connect, receive_all, require_ipv6
from tests.support.process_tree import process_tree
from tests.support.runner import Runner, Running
from tests.support.settings import HOST_MODES, OTHER_MODES, SANITISED_MODES

pytestmark = pytest.mark.also_under(*OTHER_MODES, *HOST_MODES, *SANITISED_MODES)

PAYLOAD = random.Random(0).randbytes(8 << 20)

Serve = Callable[..., Running]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def host_address() -> str:
    """The part of the specification before the host's port."""
    return ""


@pytest.fixture
def published(sandbox: Sandbox, host_address: str, host_port: int, guest_port: int) -> Runner:
    return sandbox(network={"mode": "proxy", "publish": [f"{host_address}{host_port}:{guest_port}"]})


@pytest.fixture
def serve(published: Runner, tcp_server: Path, guest_port: int) -> Iterator[Serve]:
    with ExitStack() as stack:

        def start(behaviour: str, address: str = "127.0.0.1", clients: int = 1) -> Running:
            command = ("python3", tcp_server, behaviour, address, guest_port, clients)
            server = stack.enter_context(published.start(*command))
            server.read_until("ready\n")
            return server

        yield start


@as_both_users
@pytest.mark.always_under(*OTHER_MODES, *HOST_MODES)
def test_the_server_sees_the_clients_real_address(serve: Serve, host_port: int) -> None:
    serve("tell_peer")
    with connect(host_port, source="127.0.0.7") as connection:
        assert receive_all(connection).decode() == f"127.0.0.7 {connection.getsockname()[1]}"


@pytest.mark.parametrize(("address", "peer"), [("0.0.0.0", "127.0.0.1"), ("::", "::ffff:127.0.0.1")])
def test_a_wildcard_listener_is_reached(address: str, peer: str, serve: Serve, host_port: int) -> None:
    if ":" in address:
        require_ipv6()
    serve("tell_peer", address)
    with connect(host_port) as connection:
        assert receive_all(connection).decode() == f"{peer} {connection.getsockname()[1]}"


@pytest.mark.not_under(*HOST_MODES)
def test_an_ipv4_client_reaches_a_listener_on_the_ipv6_loopback(serve: Serve, host_port: int) -> None:
    require_ipv6()
    serve("tell_peer", "::1")
    with connect(host_port) as connection:
        assert receive_all(connection).decode().endswith(f"127.0.0.1 {connection.getsockname()[1]}")


@pytest.mark.parametrize("host_address", ["[::1]:"])
def test_a_port_can_be_published_on_ipv6(serve: Serve, host_port: int) -> None:
    require_ipv6()
    serve("tell_peer", "::1")
    with connect(host_port, "::1") as connection:
        assert receive_all(connection).decode() == f"::1 {connection.getsockname()[1]}"


def test_the_default_host_address_is_not_the_wildcard(serve: Serve, host_port: int) -> None:
    serve("echo")
    with socket.create_server(("127.0.0.2", host_port)) as neighbour:
        assert neighbour.getsockname() == ("127.0.0.2", host_port)


@pytest.mark.always_under(*OTHER_MODES, *HOST_MODES)
def test_megabytes_cross_in_both_directions_at_once(serve: Serve, host_port: int) -> None:
    serve("echo")
    with connect(host_port) as connection, ThreadPoolExecutor(1) as pool:
        echoed = pool.submit(receive_all, connection)
        connection.sendall(PAYLOAD)
        connection.shutdown(socket.SHUT_WR)
        assert digest(echoed.result()) == digest(PAYLOAD)


def test_many_clients_are_served_at_once(serve: Serve, host_port: int) -> None:
    server = serve("echo", clients=64)
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(host_port)) for _ in range(64)]
        for number, connection in enumerate(connections):
            connection.sendall(bytes([number]))
        assert [connection.recv(2) for connection in connections] == [bytes([number]) for number in range(64)]
    assert server.finish().status == 0


def test_a_client_that_half_closes_still_gets_its_answer(serve: Serve, host_port: int) -> None:
    serve("digest_after_end")
    with connect(host_port) as connection:
        connection.sendall(PAYLOAD)
        connection.shutdown(socket.SHUT_WR)
        assert receive_all(connection).decode() == digest(PAYLOAD)


def test_a_server_that_half_closes_still_hears_its_client(serve: Serve, host_port: int) -> None:
    server = serve("end_then_listen")
    with connect(host_port) as connection:
        assert receive_all(connection) == b""
        connection.sendall(b"last word")
    assert server.finish().output == "last word\n"


def test_output_drains_when_the_server_exits_right_after_writing(serve: Serve, host_port: int) -> None:
    server = serve("send_seeded_bytes")
    with connect(host_port) as connection:
        # A small window keeps data waiting inside the sandbox when the server's last write returns.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        assert digest(receive_all(connection)) == digest(PAYLOAD)
    assert server.finish().status == 0


def test_a_client_that_does_not_read_stalls_no_other(serve: Serve, host_port: int) -> None:
    serve("send_seeded_bytes", clients=2)
    with connect(host_port) as stalled, connect(host_port) as reading:
        assert digest(receive_all(reading)) == digest(PAYLOAD)
        assert digest(receive_all(stalled)) == digest(PAYLOAD)


@as_both_users
def test_a_taken_port_gives_125_and_is_named(published: Runner, host_port: int) -> None:
    with socket.create_server(("127.0.0.1", host_port)):
        result = published.run("echo", "ran")
    assert (result.status, result.stdout) == (125, "")
    assert f"127.0.0.1:{host_port}" in result.stderr
    assert "in use" in result.stderr


@pytest.mark.not_under(*HOST_MODES)
def test_the_net_service_runs_only_when_a_port_is_published(published: Runner, sandbox: Sandbox) -> None:
    def services(runner: Runner) -> set[str]:
        with runner.start("sh", "-c", "echo ready; read line") as running:
            running.read_until("ready\n")
            names = {process.name for process in process_tree(running.pid)}
        return names & {"liteshield-core", "liteshield-fs", "liteshield-net"}

    assert services(published) == {"liteshield-core", "liteshield-fs", "liteshield-net"}
    assert services(sandbox()) == {"liteshield-core", "liteshield-fs"}
    assert services(sandbox(network={"mode": "proxy"})) == {"liteshield-core", "liteshield-fs"}


def test_an_unpublished_listener_takes_no_port_of_the_host(sandbox: Sandbox, tcp_server: Path, host_port: int) -> None:
    with (
        socket.create_server(("127.0.0.1", host_port)),
        sandbox().start("python3", tcp_server, "echo", "127.0.0.1", host_port, 1) as server,
    ):
        assert server.read_until("\n") == "ready\n"


def test_listeners_that_share_a_port_share_its_clients(sandbox: Sandbox, host_port: int) -> None:
    script = """
import select, socket
servers = [socket.create_server(("", 8080), reuse_port=True) for _ in range(3)]
print("ready", flush=True)
for _ in range(60):
    server = select.select(servers, [], [])[0][0]
    with server.accept()[0] as client:
        client.sendall(b"%d" % servers.index(server))
"""
    with sandbox(network={"mode": "proxy", "publish": [f"{host_port}:8080"]}).start("python3", "-c", script) as server:
        server.read_until("ready\n")
        answers = set()
        for _ in range(60):
            with connect(host_port) as client:
                answers.add(receive_all(client))
    assert answers == {b"0", b"1", b"2"}
