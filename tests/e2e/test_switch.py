"""`mode: switch` in the userspace engine. The listeners are the test's own, in a network namespace of its own."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.e2e.test_managed_network import managed, plan_of
from tests.support.bundles import Sandbox
from tests.support.loopback import connect, free_port
from tests.support.process_tree import process_tree
from tests.support.programs import Programs
from tests.support.runner import TIMEOUT, Runner, read_until
from tests.support.slow import slow

pytestmark = [pytest.mark.switch, pytest.mark.also_under("sanitised")]

Beside = Callable[..., dict[str, str]]

SLOW_CONNECT = """
import errno, os, socket, threading
threading.Thread(target=socket.create_connection, args=(("192.0.2.1", 7003),), daemon=True).start()
waiting = socket.socket()
waiting.setblocking(False)
print("first:", errno.errorcode[waiting.connect_ex(("192.0.2.1", 7003))])
for _ in range(20):
    socket.create_connection(("192.0.2.1", 7001)).sendall(b"x")
    os.listdir("/usr")
print("again:", errno.errorcode[waiting.connect_ex(("192.0.2.1", 7003))])
print("threads:", threading.active_count())
"""

ECHO = """
import socket
with socket.create_server(("", 80)) as listener:
    print("listening", flush=True)
    client = listener.accept()[0]
    print(client.getsockname(), flush=True)
    while data := client.recv(99):
        client.sendall(data)
"""

WAITER = """
import errno, socket, sys
connection = socket.create_connection(("host.liteshield.internal", int(sys.argv[1])))
print("connected", flush=True)
try:
    connection.recv(1)
except OSError as error:
    print(errno.errorcode[error.errno], flush=True)
"""


@pytest.fixture
def beside_listeners(native: Runner, sandbox: Sandbox, programs: Programs, sources: Path) -> Beside:
    """Runs a command, and returns its `name: value` lines with those of the listeners."""
    outside = native.with_prefix("unshare", "-rn", "python3", programs.copy(sources / "counting_listeners.py"))
    inside = sandbox(network={"mode": "switch", "allow": ["192.0.2.1:7001", "192.0.2.1:7003", "192.0.2.1:7004/udp"]})

    def run(*command: str | int | Path, timeout: float = TIMEOUT) -> dict[str, str]:
        output = outside.with_prefix(*inside.prefix).run(*command, timeout=timeout).output
        return dict(line.split(": ") for line in output.splitlines())

    return run


@pytest.fixture
def reaim(programs: Programs, sources: Path) -> Path:
    return programs.c(sources / "reaim.c")


@pytest.mark.parametrize("connects", [1000, slow(100_000, marks=[pytest.mark.not_under("sanitised")])])
def test_no_race_reaches_a_forbidden_listener(beside_listeners: Beside, reaim: Path, connects: int) -> None:
    seen = beside_listeners(reaim, "race", connects, timeout=TIMEOUT + connects / 100)
    assert seen["forbidden"] == "0"
    assert min(int(seen[outcome]) for outcome in ("connected", "refused", "allowed")) > 0


def test_a_socket_that_was_handed_in_cannot_be_aimed_again(beside_listeners: Beside, reaim: Path) -> None:
    seen = beside_listeners(reaim, "calls")
    let_through = {name: result for name, result in seen.items() if result != "EPERM"}
    assert let_through == {"plain send": "done", "shutdown": "done", "allowed": "1", "forbidden": "0"}


def test_a_copy_that_the_guest_keeps_ends_with_nets(beside_listeners: Beside, reaim: Path) -> None:
    seen = beside_listeners(reaim, "keep")
    assert seen["send"] in ("ECONNRESET", "EPIPE")
    assert (seen["send a datagram"], seen["receive a datagram"]) == ("EPIPE", "EAGAIN")


def test_a_slow_connect_stalls_no_other_call(beside_listeners: Beside) -> None:
    seen = beside_listeners("python3", "-c", SLOW_CONNECT)
    assert (seen["first"], seen["again"], seen["threads"]) == ("EINPROGRESS", "EALREADY", "2")


def test_bytes_and_wake_ups_pass_no_service(sandbox: Sandbox, host_port: int) -> None:
    runner = sandbox(network={"mode": "switch", "publish": [f"{host_port}:80"]})
    with runner.start("python3", "-c", ECHO) as server:
        server.read_until("listening\n")
        with connect(host_port) as client:
            assert server.read_until("\n") == "('127.0.0.1', 80)\n"
            before = _service_wake_ups(server.pid)
            for _ in range(200):
                client.sendall(b"ping")
                assert client.recv(99) == b"ping"
            assert _service_wake_ups(server.pid) - before < 20
        assert server.finish().status == 0


def _service_wake_ups(launcher: int) -> int:
    services = [process for process in process_tree(launcher) if process.name.startswith("liteshield-")]
    assert "liteshield-net" in {process.name for process in services}
    return sum(process.activity()[0] for process in services)


@contextmanager
def _udp_echo() -> Iterator[int]:
    def answer() -> None:
        while (received := server.recvfrom(99))[0] != b"stop":
            data, client = received
            server.sendto(b"%d" % client[1] if data == b"port" else data, client)

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        thread = threading.Thread(target=answer)
        thread.start()
        try:
            yield server.getsockname()[1]
        finally:
            server.sendto(b"stop", server.getsockname())
            thread.join()


def test_connected_udp_is_as_in_linux(native: Runner, sandbox: Sandbox, programs: Programs, sources: Path) -> None:
    program = programs.copy(sources / "connected_udp.py")
    with _udp_echo() as first, _udp_echo() as second:
        ports = (first, second, free_port())
        runner = sandbox(network={"mode": "switch", "allow": [f"host:{port}/udp" for port in ports]})
        expected = native.run("python3", "-u", program, "127.0.0.1", *ports).output
        assert runner.run("python3", "-u", program, "host.liteshield.internal", *ports).output == expected


def test_a_rule_that_is_withdrawn_resets_a_socket_that_the_guest_holds(tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(TIMEOUT)
        port = listener.getsockname()[1]
        command = ["/usr/bin/python3", "-c", WAITER, str(port)]
        allowing, withdrawn = (
            plan_of(tmp_path, command=command, network={"mode": "switch", "allow": rules})
            for rules in ([f"host:{port}"], [])
        )
        with managed(allowing) as (box, streams, _), listener.accept()[0] as server:
            read_until(streams.fileno(), "connected\n")
            box.update(withdrawn)
            assert read_until(streams.fileno(), "\n") == "ECONNRESET\n"
            with pytest.raises(ConnectionResetError):
                server.recv(1)
