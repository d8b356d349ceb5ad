"""What a socket has accepted arrives, or the peer sees a reset. How a connection ends crosses the boundary."""

import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.endings import play
from tests.support.loopback import connect, free_port, receive_all
from tests.support.programs import Programs
from tests.support.runner import TIMEOUT, Runner, Running, read_until, wait_until
from tests.support.settings import HOST_MODES, OTHER_MODES, SANITISED_MODES
from tests.support.slow import slow

pytestmark = [
    pytest.mark.also_under(*OTHER_MODES, "kvm", *HOST_MODES, *SANITISED_MODES),
    pytest.mark.always_under("stack", "host-proxy"),
]
# A switched socket is the host's own, so its kernel delivers the rest, as for any program.
relayed = pytest.mark.not_under("switch", "host-switch")

HOST = "host.liteshield.internal"
BLOCK = random.Random(0).randbytes(65521)

Launch = Callable[..., Runner]


@pytest.fixture
def endings(programs: Programs, sources: Path) -> Path:
    return programs.copy(sources / "endings.py")


@pytest.fixture
def sender(programs: Programs, sources: Path) -> Path:
    return programs.copy(sources / "send_and_exit.py")


@pytest.fixture
def dialling(sandbox: Sandbox) -> Runner:
    return sandbox(network={"mode": "proxy", "allow": ["host:*"]})


@pytest.fixture
def publishing(sandbox: Sandbox) -> Launch:
    return lambda port: sandbox(network={"mode": "proxy", "publish": [f"{port}:8080"]})


@pytest.mark.parametrize("actor", ["server", "client"])
def test_each_ending_crosses_as_on_linux(actor, native, dialling, publishing, endings, host_port) -> None:
    expected = play(native, native, endings, actor, host_port, ("127.0.0.1", host_port))
    assert "abort: 5 bytes, reset\n" in "".join(expected)
    assert play(native, dialling, endings, actor, host_port, (HOST, host_port)) == expected
    assert play(publishing(host_port), native, endings, actor, 8080, ("127.0.0.1", host_port)) == expected


@contextmanager
def from_sandbox(runner: Runner, *command: object, window: int = 0) -> Iterator[tuple[Running, socket.socket]]:
    """Starts a command that takes a host and a port, and accepts its connection."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        if window:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
        listener.settimeout(10 * TIMEOUT)
        with runner.start(*command, HOST, listener.getsockname()[1]) as running, listener.accept()[0] as connection:
            connection.settimeout(10 * TIMEOUT)
            yield running, connection


@contextmanager
def to_sandbox(runner: Runner, port: int, *command: object) -> Iterator[tuple[Running, socket.socket]]:
    def connects() -> bool:
        try:
            connections.append(connect(port))
        except ConnectionRefusedError:
            return False
        return True

    connections: list[socket.socket] = []
    with runner.start(*command, 8080) as running:
        wait_until(connects, "the port is published")
        with connections[0] as connection:
            connection.settimeout(10 * TIMEOUT)
            yield running, connection


def read_seeded(connection: socket.socket, pause: Callable[[int], float], piece: int = 65536) -> int:
    """Checks the bytes up to an orderly end, and returns their number. `pause` is given the size of each read."""
    size, twice = 0, BLOCK * 3
    while data := connection.recv(piece):
        assert data == twice[size % len(BLOCK) :][: len(data)]
        size += len(data)
        time.sleep(pause(len(data)))
    return size


def test_a_peer_that_pauses_and_then_reads_slowly_gets_every_byte(dialling: Runner, sender: Path) -> None:
    with from_sandbox(dialling, "python3", sender, "full", "connect") as (running, connection):
        accepted = int(running.read_until("\n"))
        time.sleep(6)
        slow_until = time.monotonic() + 2
        assert read_seeded(connection, lambda size: size / 100_000 * (time.monotonic() < slow_until), 5000) == accepted
        result = running.finish()
    assert result.status == 0
    assert "warning" not in result.stderr


@pytest.mark.also_under("stack")
@pytest.mark.not_under("plain")
def test_the_end_does_not_overtake_bytes_that_a_small_window_holds_back(dialling: Runner, sender: Path) -> None:
    """Each peer takes a little at a time and then pauses, so that for some the window ends inside the last segment."""

    def receive(window: int) -> None:
        with from_sandbox(dialling, "python3", sender, "full", "connect", window=window) as (running, connection):
            accepted = int(running.read_until("\n"))
            size = read_seeded(connection, lambda size: size / 150_000 * (running.process.poll() is None))
            assert size == accepted

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(receive, range(4096, 16384, 1024)))


def transfer(seed: int, start: Callable[[int], tuple[Running, socket.socket]], longest: float) -> None:
    """The peer keeps to its rate for at most `longest` seconds, and pauses on the way."""
    draw = random.Random(seed)
    size = draw.choice([draw.randrange(1 << 20), draw.randrange(12 << 20)])
    rate = 20_000 * 50_000 ** draw.random()
    pauses = [draw.uniform(0, longest / 10) for _ in range(draw.randrange(3))]

    def pause(read: int) -> float:
        stall = pauses.pop() if pauses and draw.random() < 4 * read / size else 0
        return (stall + read / rate) * (time.monotonic() < slow_until)

    with start(size) as (running, connection):
        slow_until = time.monotonic() + longest
        assert read_seeded(connection, pause, min(65536, int(rate / 5))) == size, f"seed {seed}"
        result = running.finish(timeout=10 * TIMEOUT)
    assert (result.status, result.stdout) == (0, f"{size}\n")
    assert "warning" not in result.stderr


@pytest.mark.parametrize(("count", "longest"), [(8, 2), slow(200, 150)])
def test_transfers_arrive_whole_though_the_sender_exits_at_once(count, longest, dialling, publishing, sender) -> None:
    def starter(seed: int):
        if seed % 2:
            return lambda size: from_sandbox(dialling, "python3", sender, size, "connect")
        port = free_port()
        runner = publishing(port)
        return lambda size: to_sandbox(runner, port, "python3", sender, size, "listen")

    starters = [starter(seed) for seed in range(count)]
    with ThreadPoolExecutor(count) as pool:
        transfers = []
        for seed, start in enumerate(starters):
            transfers.append(pool.submit(transfer, seed, start, longest))
            time.sleep(longest / count / 4)
        for each in transfers:
            each.result()


@relayed
@pytest.mark.parametrize("ending", ["interrupt", slow("timeout")])
def test_a_peer_that_is_given_up_sees_a_reset_and_the_user_is_told(ending: str, dialling: Runner, sender: Path) -> None:
    with from_sandbox(dialling, "python3", sender, "full", "connect", window=4096) as (running, connection):
        read_until(running.process.stderr.fileno(), "what it sent on 1 connection is still being delivered")
        if ending == "interrupt":
            running.process.send_signal(signal.SIGINT)
        result = running.finish(timeout=150)
        with pytest.raises(ConnectionResetError):
            receive_all(connection)
    assert "warning: reset 1 connection before all that the workload sent was delivered" in result.stderr


@relayed
def test_the_peer_of_a_killed_sandbox_sees_a_reset(dialling: Runner, sender: Path) -> None:
    with from_sandbox(dialling, "python3", sender, "full", "connect", window=4096) as (running, connection):
        running.read_until("\n")
        running.process.kill()
        running.finish()
        with pytest.raises(ConnectionResetError):
            receive_all(connection)


@pytest.mark.parametrize(
    ("last_step", "resets"),
    [("pass", False), ("s.setsockopt(1, socket.SO_LINGER, bytes([1]) + bytes(7))", True), ("s.send(b'?')", True)],
    ids=["plain", "no-linger", "unread"],
)
def test_a_killed_workloads_connection_ends_as_on_linux(last_step: str, resets: bool, dialling: Runner) -> None:
    script = f"""
import os, select, socket, sys
s = socket.create_connection(sys.argv[1:])
{last_step}
if "send" in {last_step!r}:
    select.select([s], [], [])
os.kill(os.getpid(), 9)
"""
    with from_sandbox(dialling, "python3", "-c", script) as (running, connection):
        try:
            connection.sendall(connection.recv(1))
            ending = connection.recv(1)
        except ConnectionResetError:
            ending = "reset"
        assert ending == ("reset" if resets else b"")
        assert running.finish().status == 137


@pytest.mark.not_under("switch")  # Its socket has been handed in, so it gets an empty stream.
def test_a_client_that_is_never_accepted_sees_a_reset(publishing: Launch, host_port: int) -> None:
    script = "import select, socket; select.select([socket.create_server(('', 8080))], [], [])"
    with (
        to_sandbox(publishing(host_port), host_port, "python3", "-c", script) as (_, connection),
        pytest.raises(ConnectionResetError),
    ):
        connection.recv(1)


@relayed
def test_a_peer_that_vanishes_is_noticed_by_keepalive(dialling: Runner, publishing: Launch, host_port: int) -> None:
    client = "import socket, sys; s = socket.create_connection(sys.argv[1:]); s.send(b'!'); input()"
    server = "import socket; s = socket.create_server(('', 8080)).accept()[0]; s.send(b'!'); input()"
    for start in (
        from_sandbox(dialling, "python3", "-c", client),
        to_sandbox(publishing(host_port), host_port, "python3", "-c", server),
    ):
        with start as (_, connection):
            assert connection.recv(1) == b"!"
            ends = ("src", "{}:{}".format(*connection.getpeername()), "dst", "{}:{}".format(*connection.getsockname()))
            wait_until(lambda ends=ends: b"keepalive" in subprocess.check_output(["ss", "-tno", *ends]), "it is probed")


@relayed
def test_bytes_that_follow_a_peers_urgent_byte_arrive(dialling: Runner) -> None:
    script = """if 1:
        import socket, sys
        print(socket.create_connection(sys.argv[1:], timeout=20).makefile().readline(), end="")
    """
    with from_sandbox(dialling, "python3", "-c", script) as (running, connection):
        # All comes in one segment, so no later event makes up for a read that has stopped at that byte.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        connection.sendall(b"before ")
        connection.send(b"!", socket.MSG_OOB)
        connection.sendall(b"after\n")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
        assert running.finish().stdout == "before after\n"
