"""What a recording grants of the network. Every server here is the test's own, in a namespace of its own."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.identity import Identity
from tests.support.programs import Programs
from tests.support.recording import Recorder, with_each_tracer

CLIENT = """
import socket, sys
for host in sys.argv[1:]:
    print(socket.create_connection((host, 7000), 10).recv(5).decode())
"""

NOT_GRANTED = """
import socket
def ephemeral_server():
    server = socket.create_server(("127.0.0.1", 0))
    socket.create_connection(server.getsockname())
ephemeral_server()
with socket.create_server(("0.0.0.0", 8000)):
    socket.create_connection(("127.0.0.1", 8000))
socket.create_connection(("localhost", 7000))
socket.socket().connect_ex(("192.0.2.3", 7001))
socket.socket(type=socket.SOCK_DGRAM).connect(("192.0.2.3", 7002))
socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("192.0.2.3", 7003))
socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", 7004))
with socket.socket(type=socket.SOCK_DGRAM) as server:
    server.bind(("0.0.0.0", 8001))
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", 8001))
    server.sendto(*server.recvfrom(1))
socket.socket(socket.AF_UNIX).connect_ex("\\0absent")
with socket.socket(socket.AF_UNIX) as server:
    server.bind("\\0control")
socket.getaddrinfo("service.test", 7000)
"""

NAME_SERVER = """
import socket
server, first, second = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(3))
server.bind(("192.0.2.1", 53))
first.bind(("0.0.0.0", 41234))
first.sendto(b"x", ({0}, 53))
second.bind(("0.0.0.0", 41235))
second.connect(({0}, 53))
second.send(b"x")
"""


@pytest.fixture
def isolated(recorder: Recorder, identity: Identity, programs: Programs, sources: Path) -> Recorder:
    unshare = ("unshare", "--net", "--mount", *["--map-root-user"] * (identity.uid != 0))
    prefix = (*unshare, "python3", "-I", programs.copy(sources / "private_network.py"), *recorder.cli.prefix)
    return replace(recorder, cli=replace(recorder.cli, prefix=prefix))


@with_each_tracer
def test_connections_are_allowed_by_name_if_one_was_looked_up(isolated: Recorder) -> None:
    result = isolated.run("--", "python3", "-Ic", CLIENT, "service.test", "listed.test", "192.0.2.3")
    assert "warning" not in result.stderr
    allowed = ["192.0.2.3:7000", "listed.test:7000", "service.test:7000"]
    assert isolated.policy()["network"] == {"mode": "proxy", "allow": allowed}

    replayed = isolated.replay.run()
    assert (replayed.output, replayed.stderr) == ("hello\n" * 3, "")
    denied = isolated.replay.run("--", "python3", "-Ic", CLIENT, "edge.test")
    assert denied.status == 1
    assert [
        line for line in denied.stderr.splitlines() if line.startswith("liteshield: denied:") and "edge.test" in line
    ]


@with_each_tracer
def test_only_listeners_and_what_leaves_the_workload_are_granted(isolated: Recorder) -> None:
    messages = isolated.run("--", "python3", "-Ic", NOT_GRANTED).stderr
    assert isolated.policy()["network"] == {
        "mode": "proxy",
        "publish": ["0.0.0.0:8000:8000", "0.0.0.0:8001:8001/udp"],
        "allow": ["192.0.2.3:7003/udp", "host-as-localhost:7000", "host:7004/udp"],
    }
    assert "other machines can reach the replay" in messages
    assert "connect to host.liteshield.internal" in messages
    assert [line.partition("the workload ")[2] for line in messages.splitlines() if "warning" in line] == [
        "listens on a port that the kernel picks, which is not published",
        "connects to port 7004/udp on the host's loopback",
    ]


def test_a_client_of_the_hosts_loopback_replays_as_it_is(isolated: Recorder) -> None:
    assert "warning" not in isolated.run("--", "python3", "-Ic", CLIENT, "localhost", "127.0.0.1").stderr
    isolated.assert_lints_clean()
    replayed = isolated.replay.run()
    assert (replayed.output, replayed.stderr) == ("hello\n" * 2, "")


@with_each_tracer
@pytest.mark.parametrize(("asked", "allowed"), [("'192.0.2.2'", "192.0.2.2"), ("'192.0.2.%d' % 3", "0.0.0.0/0")])
def test_a_name_server_may_ask_those_that_it_was_given_or_else_any(
    isolated: Recorder, asked: str, allowed: str
) -> None:
    isolated.run("--", "python3", "-Ic", NAME_SERVER.format(asked))
    assert isolated.policy()["network"] == {
        "mode": "proxy",
        "publish": ["192.0.2.1:53:53/udp"],
        "allow": [f"{allowed}:53", f"{allowed}:53/udp"],
    }


@with_each_tracer
def test_a_unix_socket_of_the_workloads_own_replays(recorder: Recorder, work: Path) -> None:
    script = (
        "import os, socket\n"
        "server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)\n"
        "server.bind('control'); server.listen(); client.connect('control'); print('connected')"
    )
    assert "warning" not in recorder.run("--syscalls", "exact", "--", "python3", "-Ic", script).stderr
    (work / "control").unlink()
    replayed = recorder.replay.run()
    assert (replayed.output, replayed.stderr) == ("connected\n", "")
