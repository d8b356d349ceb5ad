"""lwIP against Linux's own stack, across a tap in a network namespace of the test's."""

import json
import random
import re
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import tap
from tests.support.bundles import Sandbox
from tests.support.loopback import receive_all
from tests.support.runner import TIMEOUT, Runner

pytestmark = pytest.mark.usefixtures("private_tap")
both_families = pytest.mark.parametrize("version", [4, 6])

PAYLOAD = random.Random(0).randbytes(8 << 20)
FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}
LOSS = f"""
table inet loss {{
    chain in {{ type filter hook input priority 0; iifname {tap.NAME} numgen random mod 100 < 2 counter drop; }}
}}
table netdev loss {{
    chain out {{ type filter hook egress device {tap.NAME} priority 0; numgen random mod 100 < 2 counter drop; }}
}}
"""


def place(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


@pytest.fixture
def published(sandbox: Sandbox) -> Runner:
    ports = [f"{place(address, 80)}:8080{suffix}" for address in tap.OWN.values() for suffix in ("", "/udp")]
    return tap.as_its_owner(sandbox(network=tap.on_tap(publish=ports)))


def connect(version: int, source: tuple[str, int] | None = None) -> socket.socket:
    return socket.create_connection((tap.OWN[version], 80), TIMEOUT, source)


@both_families
def test_tcp_stays_correct_when_2_percent_of_packets_are_lost(
    version: int, published: Runner, tcp_server: Path
) -> None:
    # Without this, one rule's verdict would be on up to 64 KiB.
    tap.configure("ip", f"link set {tap.NAME} gso_max_segs 1")
    tap.configure("nft", LOSS)
    parts = [PAYLOAD[start : start + (1 << 20)] for start in range(0, len(PAYLOAD), 1 << 20)]

    def is_echoed(part: bytes) -> bool:
        with connect(version) as connection:
            echoed = pool.submit(receive_all, connection)
            for start in range(0, len(part), 65536):
                connection.sendall(part[start : start + 65536])
            connection.shutdown(socket.SHUT_WR)
            return echoed.result() == part

    with published.start("python3", tcp_server, "echo", "::", 8080, len(parts)) as server:
        server.read_until("ready\n")
        with ThreadPoolExecutor(2 * len(parts)) as pool:
            assert all(pool.map(is_echoed, parts))
        assert server.finish().status == 0
    rules = subprocess.run(["nft", "list", "ruleset"], capture_output=True, text=True, check=True).stdout
    assert [int(count) > 50 for count in re.findall(r"counter packets (\d+)", rules)] == [True, True]


@both_families
def test_the_server_sees_a_client_beyond_the_gateway(version: int, published: Runner, tcp_server: Path) -> None:
    with published.start("python3", tcp_server, "tell_peer", {4: "0.0.0.0", 6: "::"}[version], 8080, 1) as server:
        server.read_until("ready\n")
        with connect(version, (tap.ROUTED[version], 5555)) as connection:
            assert receive_all(connection).decode() == f"{tap.ROUTED[version]} 5555"


def test_output_is_delivered_after_the_workload_has_ended(published: Runner, tcp_server: Path) -> None:
    with published.start("python3", tcp_server, "send_seeded_bytes", "::", 8080, 1) as server:
        server.read_until("ready\n")
        with connect(4) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
            is_intact = receive_all(connection) == PAYLOAD
        assert is_intact
        assert server.finish().status == 0


def test_a_client_can_use_its_port_again_at_once(published: Runner, tcp_server: Path) -> None:
    with published.start("python3", tcp_server, "tell_peer", "0.0.0.0", 8080, 20) as server:
        server.read_until("ready\n")
        for _ in range(20):
            with connect(4, (tap.HOST[4], 5555)) as connection:
                assert receive_all(connection).decode() == f"{tap.HOST[4]} 5555"
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 5))


def test_an_unpublished_listener_is_not_reached(published: Runner, tcp_server: Path) -> None:
    with published.start("python3", tcp_server, "echo", "::", 81, 1) as server:
        server.read_until("ready\n")
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((tap.OWN[4], 81), TIMEOUT)


@both_families
def test_datagrams_cross_whole_or_in_fragments(version: int, published: Runner, udp_echo: Path) -> None:
    with (
        published.start("python3", udp_echo, {4: "0.0.0.0:8080", 6: ":::8080"}[version]) as server,
        socket.socket(FAMILY[version], socket.SOCK_DGRAM) as client,
    ):
        server.read_until("ready\n")
        client.settimeout(TIMEOUT)
        client.connect((tap.OWN[version], 80))
        for size in (0, 1000, 30000):
            client.send(PAYLOAD[:size])
            assert client.recv(65536) == f"{tap.HOST[version]} ".encode() + PAYLOAD[:size]


def test_a_broadcast_does_not_reach_a_published_port(published: Runner, udp_echo: Path) -> None:
    with (
        published.start("python3", udp_echo, "0.0.0.0:8080") as server,
        socket.socket(type=socket.SOCK_DGRAM) as client,
    ):
        server.read_until("ready\n")
        client.settimeout(TIMEOUT)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        client.sendto(b"all", ("192.0.2.255", 80))
        client.sendto(b"you", (tap.OWN[4], 80))
        assert client.recv(99).endswith(b"you")


@both_families
def test_only_allowed_connections_leave(version: int, sandbox: Sandbox, dial: Path) -> None:
    near, far, closed = place(tap.HOST[version], 7001), place(tap.ROUTED[version], 7001), place(tap.HOST[version], 7)
    runner = tap.as_its_owner(sandbox(network=tap.on_tap(allow=[near, far, closed])))
    with (
        socket.create_server(("", 7001), family=FAMILY[version]) as server,
        runner.start("python3", dial, near, far, closed, place(tap.HOST[version], 7002)) as running,
    ):
        server.settimeout(TIMEOUT)
        for _ in range(4):
            client, (address, *_) = server.accept()
            with client:
                client.sendall(f"{address}\n".encode())
        assert running.finish().output.split() == [*[tap.OWN[version]] * 2, "ECONNREFUSED", "ENETUNREACH"]


def test_names_are_asked_of_the_taps_servers(sandbox: Sandbox) -> None:
    # Nothing listens at the first.
    network = tap.on_tap({"name_servers": [tap.ROUTED[4], tap.HOST[4]]}, allow=["db.example.org:80"])
    script = "import socket; print(socket.gethostbyname('db.example.org'))"
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((tap.HOST[4], 53))
        server.settimeout(TIMEOUT)
        with tap.as_its_owner(sandbox(network=network)).start("python3", "-c", script) as running:
            query, client = server.recvfrom(512)
            question = query[12 : query.index(b"\0", 12) + 5]
            record = b"\xc0\x0c" + struct.pack("!HHIH", 1, 1, 60, 4) + socket.inet_aton("192.0.2.77")
            server.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, 1, 0, 0) + question + record, client)
            assert running.finish().output == "192.0.2.77\n"


def test_damaged_frames_do_not_stop_the_service(published: Runner, tcp_server: Path) -> None:
    seeded = random.Random(0)
    own = {version: socket.inet_pton(FAMILY[version], address) for version, address in tap.OWN.items()}
    with published.start("python3", tcp_server, "tell_peer", "0.0.0.0", 8080, 1) as server:
        server.read_until("ready\n")
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
            wire.bind((tap.NAME, 0))
            for _ in range(900):
                body = bytes([seeded.choice([1, 3]), 0]) + seeded.randbytes(seeded.randrange(70))
                protocol = seeded.choice([0, 1, 6, 17, 43, 44, 58, 60])
                v4 = struct.pack("!HBBH5xB6x", 0x0800, seeded.randrange(0x40, 0x50), 0, 20 + len(body), protocol)
                v6 = struct.pack("!HIHBB", 0x86DD, 6 << 28, len(body), protocol, 255) + own[6][:15] + b"\x09"
                frame = b"\x02\x04" + own[4] + b"\x02" * 6 + seeded.choice([v4 + own[4], v6 + own[6]]) + body
                wire.send(frame[: seeded.choice([len(frame), seeded.randrange(14, len(frame))])])
        with connect(4) as connection:
            assert receive_all(connection).startswith(tap.HOST[4].encode())
        assert server.finish().status == 0


@pytest.mark.parametrize(
    ("change", "tun_mode", "cause"),
    [
        (f"link delete {tap.NAME}", "666", "No such device"),
        (f"link set {tap.NAME} down", "666", "it is down"),
        (
            f"link delete {tap.NAME}\ntuntap add {tap.NAME} mode tap user 1\nlink set {tap.NAME} up",
            "666",
            "not permitted",
        ),
        ("", "600", "/dev/net/tun"),
    ],
)
def test_a_tap_that_cannot_be_used_is_named_by_run_and_doctor(
    change: str, tun_mode: str, cause: str, cli: Runner, work: Path
) -> None:
    policy = {"version": 1, "extends": ["base"], "network": tap.on_tap(publish=["0.0.0.0:80:80"])}
    (work / "tap.yaml").write_text(json.dumps(policy))
    tap.configure("ip", change)
    command = tap.as_its_owner(cli, tun_mode)
    result = command.run("run", "-p", "tap.yaml", "--", "true")
    assert result.status == 125
    assert cause in result.stderr
    diagnosis = command.run("doctor", "-p", "tap.yaml", "--format", "json")
    assert diagnosis.status == 1
    assert cause in diagnosis.stdout


def test_a_tap_serves_one_sandbox_and_its_removal_ends_that_one(published: Runner) -> None:
    with published.start("sh", "-c", "echo ready; sleep 100") as first:
        first.read_until("ready\n")
        assert "another process holds it" in published.run("true").stderr
        tap.configure("ip", f"link delete {tap.NAME}")
        result = first.finish()
    assert result.status == 125
    assert f"the tap {tap.NAME} is gone" in result.stderr
