"""Packets that no sound peer sends, with right checksums, so that they get as far into lwIP as they can."""

import random
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support import tap
from tests.support.bundles import Sandbox
from tests.support.runner import TIMEOUT, Runner

FAMILY = {4: socket.AF_INET, 6: socket.AF_INET6}
OWN = {version: socket.inet_pton(FAMILY[version], address) for version, address in tap.OWN.items()}
HOST_6 = socket.inet_pton(socket.AF_INET6, tap.HOST[6])
PEER = {4: OWN[4][:3] + b"\x09", 6: b"\xfe\x80" + bytes(13) + b"\x09"}
PEER_HARDWARE = b"\x02" * 6
TCP, UDP, FRAGMENT, ICMP_6 = 6, 17, 44, 58
SYN, ACK = 0x02, 0x10


def summed(data: bytes, place: int, before: bytes = b"") -> bytes:
    whole = before + data + b"\0" * (len(data) % 2)
    total = sum(struct.unpack(f"!{len(whole) // 2}H", whole)) % 0xFFFF
    return data[:place] + struct.pack("!H", 0xFFFF - total) + data[place + 2 :]


class Peer:
    """A neighbour on the tap that the host's kernel knows nothing of."""

    def __init__(self, wire: socket.socket) -> None:
        self._wire = wire

    def send_frame(self, kind: int, body: bytes) -> None:
        self._wire.send(b"\x02\x04" + OWN[4] + PEER_HARDWARE + struct.pack("!H", kind) + body)

    def send_v4(self, protocol: int, body: bytes, identifier: int = 0, fragment: int = 0) -> None:
        header = struct.pack("!BxHHHBB2x", 0x45, 20 + len(body), identifier, fragment, 64, protocol)
        self.send_frame(0x0800, summed(header + PEER[4] + OWN[4], 10) + body)

    def send_v6(self, protocol: int, body: bytes) -> None:
        self.send_frame(0x86DD, struct.pack("!IHBB", 6 << 28, len(body), protocol, 255) + PEER[6] + OWN[6] + body)

    def send_icmp_v6(self, kind: int, body: bytes) -> None:
        message = bytes([kind, 0, 0, 0]) + body
        self.send_v6(ICMP_6, summed(message, 2, PEER[6] + OWN[6] + struct.pack("!HH", len(message), ICMP_6)))

    def send_segment(
        self, port: int, numbers: tuple[int, int], flags: int, window: int, data: bytes = b"", options: bytes = b""
    ) -> None:
        sequence, acknowledged = (number % 2**32 for number in numbers)
        words = 5 + len(options) // 4
        segment = struct.pack("!HHIIBBH4x", port, 80, sequence, acknowledged, words << 4, flags, window)
        segment += options + data
        self.send_v4(TCP, summed(segment, 16, PEER[4] + OWN[4] + struct.pack("!HH", TCP, len(segment))))

    def await_segment(self, port: int, acknowledged: int) -> int:
        """Returns its sequence number."""
        while True:
            frame = self._wire.recv(2000)
            if frame[:6] == PEER_HARDWARE and frame[12:14] == b"\x08\x00" and frame[23] == TCP:
                found: tuple[int, ...] = struct.unpack_from("!HII", frame, 36)
                if (found[0], found[2]) == (port, acknowledged):
                    return found[1]

    def connect(self, port: int, window: int) -> int:
        """Our first byte has the number 1. Returns that of the server's."""
        self.send_frame(0x0806, struct.pack("!HHBBH6s4s6x4s", 1, 0x0800, 6, 4, 1, PEER_HARDWARE, PEER[4], OWN[4]))
        self.send_segment(port, (0, 0), SYN, window)
        first = self.await_segment(port, 1) + 1
        self.send_segment(port, (1, first), ACK, window)
        return first


@pytest.fixture
def peer(private_tap: None) -> Iterator[Peer]:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind((tap.NAME, 0x0800))
        wire.settimeout(TIMEOUT)
        yield Peer(wire)


@pytest.fixture
def published(private_tap: None, sandbox: Sandbox) -> Runner:
    ports = [f"{address}:80:8080{suffix}" for address in ("0.0.0.0", "[::]") for suffix in ("", "/udp")]
    return tap.as_its_owner(sandbox(network=tap.on_tap(publish=ports)))


@pytest.fixture
def udp_client(published: Runner, udp_echo: Path) -> Iterator[socket.socket]:
    with (
        published.start("python3", udp_echo, ":::8080") as server,
        socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as client,
    ):
        server.read_until("ready\n")
        client.settimeout(TIMEOUT)
        client.connect((tap.OWN[6], 80))
        assert_echoes(client)
        yield client


def assert_echoes(client: socket.socket, size: int = 1000) -> None:
    client.send(b"x" * size)
    assert client.recv(65536).endswith(b" " + b"x" * size)


def assert_serves() -> None:
    with socket.create_connection((tap.OWN[4], 80), TIMEOUT) as connection:
        connection.sendall(b"x")
        assert connection.recv(1) == b"x"


def test_a_path_too_narrow_for_ipv6_is_not_believed(peer: Peer, udp_client: socket.socket) -> None:
    quoted = struct.pack("!IHBB", 6 << 28, 8, UDP, 64) + OWN[6] + HOST_6 + bytes(8)
    peer.send_icmp_v6(2, struct.pack("!I", 48) + quoted)
    assert_echoes(udp_client)


def test_a_neighbour_cannot_change_the_routes(peer: Peer, udp_client: socket.socket) -> None:
    peer.send_icmp_v6(137, bytes(4) + PEER[6] + HOST_6 + b"\2\1" + PEER_HARDWARE)
    assert_echoes(udp_client)


def test_fragments_that_do_not_fit_together_are_dropped(peer: Peer, udp_client: socket.socket) -> None:
    seeded = random.Random(0)
    for _ in range(200):
        for _ in range(50):
            body = seeded.choice([bytes, seeded.randbytes])(seeded.choice([0, 1, 8, 8, 8, 16, 16, 24, 1400]))
            offset = seeded.choice([0, 0, 1, 1, 2, 3, 175, 8190, 8191])
            more, identifier = seeded.choice([0, 1, 1]), seeded.randrange(seeded.choice([3, 400]))
            protocol = seeded.choice([0, 1, TCP, UDP, UDP, FRAGMENT, ICMP_6, 60])
            peer.send_v4(protocol, body, identifier, more << 13 | offset)
            peer.send_v6(FRAGMENT, struct.pack("!BxHI", protocol, offset << 3 | more, identifier) + body)
        assert_echoes(udp_client)


@pytest.mark.parametrize(("window", "options"), [(2, b""), (0, b"\2\4\0\1")], ids=["by-window", "by-option"])
def test_a_peer_that_asks_for_smaller_segments_harms_nobody(
    window: int, options: bytes, peer: Peer, published: Runner, tcp_server: Path
) -> None:
    with published.start("python3", tcp_server, "echo", "0.0.0.0", 8080, 99) as server:
        server.read_until("ready\n")
        first = peer.connect(5555, window=0)
        for sequence, asked in ((1, (0, b"")), (101, (window, options)), (201, (window, options))):
            peer.send_segment(5555, (sequence, first), ACK, asked[0], b"x" * 100, asked[1])
            peer.await_segment(5555, sequence + 100)
            assert_serves()


def test_random_segments_harm_only_their_own_connection(peer: Peer, published: Runner, tcp_server: Path) -> None:
    seeded = random.Random(0)
    with published.start("python3", tcp_server, "echo", "0.0.0.0", 8080, 999) as server:
        server.read_until("ready\n")
        for port in range(5000, 5060):
            sent, acknowledged = 1, peer.connect(port, seeded.choice([0, 1, 3, 65535]))
            for _ in range(80):
                data = bytes(seeded.choice([0, 1, 7, 536, 1400]))
                shifts = [seeded.choice([0, 0, 0, 0, -1, 1, -600, 5, 600, 3000, 2**31]) for _ in range(2)]
                flags = seeded.choices([ACK, ACK | 0x01, ACK | 0x20, 0, SYN | ACK], [100, 2, 3, 3, 1])[0]
                window = seeded.choice([0, 1, 2, 100, 65535])
                options = seeded.choice([b"", b"", b"\2\4\0\1", b"\1\3\3\16", b"\1\1\4\2", seeded.randbytes(8)])
                peer.send_segment(port, (sent + shifts[0], acknowledged + shifts[1]), flags, window, data, options)
                acknowledged += seeded.choice([0, 0, 0, 0, 1, 7])
                sent += len(data) * (shifts[0] == 0)
            assert_serves()
