"""Connections and datagrams in both directions and families, on a tap and on the NAT service's link."""

from collections.abc import Iterator
from ipaddress import ip_address

from tests.fuzz.seeds.steps import number, step

START, SEND, ICMP, DAMAGE, RAW, RUN_SHORT, WAIT, READ, WRITE, END = range(10)
_OPEN, _FRAGMENT, _MUTE, _CLOSE_LINK = range(10, 14)
TCP, UDP = range(2)
FIN, SYN, RESET, ACK = 1, 2, 4, 16
_TAP, _TAP_WITHOUT_GATEWAYS, _NAT = range(3)
_OPTIONS = bytes([2, 4, 5, 180, 1, 3, 3, 7, 1, 1, 4, 2])  # the segments' size, the window's scale, and SACK


def place(address: str, port: int) -> bytes:
    """As outside_take_address reads one that is spelt out. A low port would stand for a known one."""
    parsed = ip_address(address)
    prefix = bytes(10) + b"\xff\xff" if parsed.version == 4 else b""
    return number(9) + number(port if port > 15 else port + (1 << 16)) + prefix + parsed.packed


def segment(flags: int, size: int = 0, distance: int = 0, window_lacks: int = 0) -> bytes:
    return step(SEND, 0, size, flags, distance, 0, window_lacks, rest=_OPTIONS if flags & SYN else b"")


def talks() -> Iterator[list[bytes]]:
    """What can follow a handshake."""
    exchange = [step(READ, 0), segment(ACK, 700), step(READ, 0, 9), step(READ, 0), step(WRITE, 0, 5000), segment(ACK)]
    yield [*exchange, segment(FIN | ACK), step(READ, 0), step(END, 0, 1), segment(ACK)]
    yield [*exchange, step(END, 0, 0), segment(ACK), segment(FIN | ACK, 9), step(READ, 0), step(WAIT, 3), segment(SYN)]
    yield [*exchange, step(END, 0, 1), segment(ACK), step(WAIT, 3), step(WAIT, 3)]
    yield [*exchange, segment(RESET), step(READ, 0), step(WRITE, 0, 1), step(END, 0, 2)]
    yield [segment(FIN | ACK, 9), segment(RESET), step(WRITE, 0, 1), step(READ, 0)]
    yield [segment(ACK, 9, 9), segment(FIN | ACK, 9, 15), segment(ACK, 12), step(READ, 0), segment(ACK, 0, 1 << 31)]
    yield [segment(ACK, window_lacks=-9), *[step(WRITE, 0, -1)] * 6, step(WAIT, 99), segment(ACK), step(END, 0, 1)]
    yield [step(WRITE, 0, 9), step(RUN_SHORT, 0, 2), step(WRITE, 0, 9999), step(END, 0, 0), step(WAIT, 2000)]


def _series(plan: int, own: str, peer: str) -> Iterator[list[bytes]]:
    is_v4 = "." in own
    tcp_port, udp_port = (8080, 8080) if plan != _NAT else (1, 2) if is_v4 else (3, 4)
    listener = 3 if is_v4 else 1  # It counts back from the newest socket.
    unreachable, ping = (3, 8) if is_v4 else (1, 128)
    dial = step(_OPEN, TCP, rest=place(peer, 80))
    client = [step(START, TCP, rest=place(peer, 999) + place(own, tcp_port)), segment(SYN), segment(ACK)]
    for index, talk in enumerate(talks()):
        yield [*client, step(READ, listener), *talk] if index % 2 else [dial, segment(SYN | ACK), *talk]
    yield [*client[:2], segment(SYN | ACK, 9), step(READ, listener), step(READ, 0)]  # A finding.
    yield [*client, step(END, listener), step(ICMP, 0, ping)]
    yield [dial, segment(RESET | ACK), dial, step(ICMP, 0, unreachable, 1), dial, step(_CLOSE_LINK, 1)]
    yield [dial, step(SEND, 0, 0, SYN | ACK, 0, 0, 0, rest=_OPTIONS[:-4] + bytes([1, 1, 1, 2]))]  # A finding.
    # Findings. Without options the window is 65,535 bytes, and an early FIN or early data leads past its end.
    unscaled = [client[0], step(SEND, 0, 0, SYN, 0, 0, 0), segment(ACK), *[segment(ACK, 8000)] * 8]
    yield [*unscaled, segment(FIN | ACK, 9, 9), segment(ACK, 8000)]
    yield [*unscaled, segment(ACK, 8000, 9), segment(ACK, 9)]
    # A finding. The path narrows, so a segment of several writes is sent in fragments, and then again.
    narrowed = [dial, segment(SYN | ACK), step(ICMP, 0, 2, 0, 1280)]
    yield [*narrowed, *[step(WRITE, 0, 700)] * 12, segment(ACK), step(WAIT, 999)]
    # A finding. The peer takes the only byte from a probe of its closed window.
    yield [dial, segment(SYN | ACK, window_lacks=-1), step(WRITE, 0, 1), step(WAIT, 40), segment(ACK), step(WAIT, 99)]
    yield [dial, step(_FRAGMENT, 3), segment(SYN | ACK), step(WRITE, 0, 999)]
    yield [step(_MUTE, 1), dial, step(WAIT, 2000), step(RAW, 0x806, rest=bytes(28)), step(RAW, 0x800, rest=b"E")]
    flow = [step(_OPEN, UDP, rest=place(peer, 80)), step(WRITE, 0, 9), step(SEND, 0, 9), step(READ, 0)]
    yield [*flow, step(ICMP, 0, unreachable, 4), step(READ, 0), step(ICMP, 0, 2, 0, 1280), step(WRITE, 0, 3000)]
    yield [*flow, step(WRITE, 0, -1), step(DAMAGE, rest=b"\3\5"), step(SEND, 0, 9), step(SEND, 0, 9), step(END, 0)]
    for order in range(4):
        start = step(START, UDP, rest=place(peer, 999) + place(own, udp_port))
        yield [start, step(_FRAGMENT, 2, order), step(SEND, 0, 99), step(READ, listener - 1), step(WAIT, 700)]


def seeds() -> Iterator[bytes]:
    for plan in (_TAP, _NAT):
        for own, peer in (("192.0.2.200", "192.0.2.9"), ("2001:db8::1", "2001:db8:1::7")):
            for index, series in enumerate(_series(plan, own, peer)):
                yield step(plan, int(index % 3 == 0), -9) + b"".join(series)
    far = ("198.51.100.7", "2001:db8:1::7", "2001:db8::9", "127.0.0.1")
    yield step(_TAP_WITHOUT_GATEWAYS) + b"".join(step(_OPEN, TCP, rest=place(peer, 80)) for peer in far)
    impostor = step(START, UDP, rest=place("127.0.0.1", 999) + place("192.0.2.200", 8080))
    yield step(_TAP) + impostor + step(SEND, 0, 9) + step(READ, 2)
