"""Net's connections and datagrams through the NAT service, and clients of its published ports."""

from collections.abc import Iterator

from tests.fuzz.seeds.stack import (
    ACK,
    FIN,
    ICMP,
    RAW,
    READ,
    RESET,
    SEND,
    START,
    SYN,
    TCP,
    UDP,
    WRITE,
    place,
    segment,
    talks,
)
from tests.fuzz.seeds.steps import step

_CONNECT, _ANSWER = range(10, 12)
_SERVER_AT_80 = 1


def _start(protocol: int, server: str, port: int = 80) -> bytes:
    return step(START, protocol, rest=place("192.0.2.200" if "." in server else "fe80::1", 999) + place(server, port))


def _series() -> Iterator[list[bytes]]:
    for talk in talks():
        yield [_start(TCP, "192.0.2.1"), segment(SYN), segment(SYN), segment(ACK), *talk]
        yield [step(_CONNECT, TCP), segment(SYN | ACK), *talk]
    yield [step(_CONNECT, TCP), segment(RESET | ACK), step(READ, 0), step(_CONNECT, TCP)]
    yield [_start(TCP, "192.0.2.1"), segment(SYN), segment(ACK), *[segment(ACK, 15000)] * 4, segment(FIN | ACK)]
    for server, port in (("192.0.2.1", 99), ("198.51.100.7", 80), ("::1", 99)):
        yield [_start(TCP, server, port), segment(SYN), _start(UDP, server, port), step(SEND, 0, 9), step(SEND, 0, 9)]
    flow = [_start(UDP, "192.0.2.1"), step(SEND, 0, 9), step(_ANSWER, _SERVER_AT_80, 0, rest=b"text")]
    yield [*flow, step(ICMP, 0, 3, 3), step(SEND, 0, 9), step(RAW, 0, rest=b"E")]
    yield [step(_CONNECT, UDP), step(WRITE, 0, 9), step(SEND, 0, 9), step(READ, 0)]


def seeds() -> Iterator[bytes]:
    yield from (step(index) + b"".join(series) for index, series in enumerate(_series()))
