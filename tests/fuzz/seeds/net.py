"""Connections in both directions, datagrams, lookups and peer sockets, under the plans that have them."""

import struct
from collections.abc import Iterator

from tests.fuzz.seeds.dns import message, record
from tests.fuzz.seeds.steps import scribble, step, text, words_of

_DIAL, _WRITE, _READ, _STATE, _ASK, _PACKET, _PORT, _OFFER, _SCRIBBLE = range(9)
_CONNECT, _SEND, _RECEIVE, _END, _ANSWER, _WAIT, _DROP_RULES, _OFFER_BOUND, _CONNECT_BOUND = range(9, 18)
_PROXY, _SWITCH, _COMPOSED, _AUDIT, _JOINED, _CONTAINER, _WITHOUT_NAMESPACES, _UPSTREAM = range(8)
_SERVER, _LISTED, _UNLISTED, _PEER, _HOST, _LOOPBACK, _WILDCARD, _LOOPBACK_6, _SERVER_6, _SPELT = range(10)
_DNS, _CIDR, _FORBIDDEN, _NAME, _HOST_PORT, _PUBLISHED = range(6)
_TO_ADDRESS, _TO_JOINED, _TO_SOCKET, _DATAGRAMS, _QUIETLY, _OPEN_PORT, _OPEN_DATAGRAMS, _SWITCHED, _RESOLVER = range(9)
_BOUND_SOCKET, _HOST_DATAGRAM = 9, 10
_DATAGRAM, _QUERY, _CLOSED = 0, 4, 5
_SHUT_WRITE, _CLOSE, _ESTABLISHED, _WANTS_EDGES = 1, 4, 1 << 11, 1 << 14
_TCP, _UDP, _PEER = range(3)
_INCOMING = 8
_WORDS = words_of("../harness/outside")


def _dial(address: int, port: int, kind: int = _TO_ADDRESS, channel: int = 0) -> bytes:
    return step(_DIAL, channel, kind, 9, 1, address, port)


def _talk(channel: int, ending: int = 0) -> list[bytes]:
    return [
        step(_WRITE, channel, 1 << 15),
        step(_RECEIVE, 0),
        step(_SEND, 0, rest=text("{0}", _WORDS)),
        step(_READ, channel, 9),
        step(_STATE, channel, _WANTS_EDGES),
        step(_ASK, channel),
        step(_END, 0, ending),
        step(_STATE, channel, _SHUT_WRITE),
        step(_STATE, channel, _CLOSE),
    ]


def _look_up(name: str, kind: int = 1) -> bytes:
    return step(_PACKET, _QUERY, 9, _LOOPBACK, _DNS, rest=text(message(name, kind)))


def _series() -> Iterator[tuple[tuple[int, ...], list[bytes]]]:
    both = (_PROXY, _SWITCH)
    for ending in range(3):
        yield both, [_dial(_SERVER, _CIDR), *_talk(0, ending)]
        yield both, [step(_PORT, 0, 8), step(_CONNECT, _TCP), step(_PORT, 0, 8, 1), *_talk(_INCOMING, ending)]
    yield both, [step(_CONNECT, _TCP), step(_WAIT, 1 << 14)]
    refused = ((_UNLISTED, _CIDR), (_SERVER, _FORBIDDEN), (_HOST, _CIDR), (_SERVER_6, _NAME), (_LOOPBACK, _HOST_PORT))
    yield (_PROXY, _AUDIT), [_dial(*place, channel=channel) for channel, place in enumerate(refused)]
    yield both, [_dial(_HOST, _HOST_PORT), step(_WRITE, 0, 1 << 17)]
    yield both, [_dial(_SERVER, _CIDR, kind, kind) for kind in (_DATAGRAMS, _QUIETLY, _SWITCHED)] + _talk(_SWITCHED)
    datagram = step(_PACKET, _DATAGRAM, 9, _SERVER, _CIDR, rest=b"text")
    yield both, [datagram, step(_ANSWER, _CIDR, 0, rest=b"text"), step(_PACKET, _CLOSED, 9)]
    yield both, [datagram, _dial(_SERVER, _CIDR), step(_DROP_RULES, 0), *_talk(0)]
    reply = step(_PACKET, _DATAGRAM, 80, _LOOPBACK, _PUBLISHED, rest=b"text")
    yield both, [step(_CONNECT, _UDP), step(_SEND, 0, rest=b"text"), reply]
    found = text(message("a.example", 1, 0x8180, record(1, bytes([192, 0, 2, 200]))))
    yield both, [_look_up("a.example"), step(_ANSWER, _DNS, 1, rest=found), _dial(_UNLISTED, _NAME)]
    truncated = text(message("a.example", 1, 0x8380))
    yield both, [_look_up("a.example"), step(_ANSWER, _DNS, 1, rest=truncated), step(_WAIT, 1 << 12)]
    yield (_PROXY, _CONTAINER), [_dial(_LOOPBACK, _DNS, _RESOLVER), step(_WRITE, 0, 1), step(_WAIT, 1 << 14), *_talk(0)]
    names = ("listed.example", "local.example", "host.liteshield.internal", "db", "other", "silent.example")
    yield (_COMPOSED, _AUDIT), [*map(_look_up, names), _look_up("example", 15), step(_WAIT, 1 << 12)]
    yield (_COMPOSED,), [_dial(_PEER, _CIDR), step(_SEND, 0, rest=b"\0"), *_talk(0)]
    request = step(_SEND, 0, rest=b"\1".ljust(152, b"\0"))
    yield (_COMPOSED,), [step(_CONNECT, _PEER), request, step(_STATE, _INCOMING, _ESTABLISHED), *_talk(_INCOMING)]
    yield (_JOINED, _CONTAINER), [_dial(_LOOPBACK, _HOST_PORT, _TO_JOINED), step(_SEND, 0, rest=b"\0"), *_talk(0)]
    for kind, client in ((_OPEN_PORT, _TCP), (_OPEN_DATAGRAMS, _UDP)):
        use = [step(_PORT, 0, 8), step(_CONNECT, client), step(_SEND, 0, rest=b"text"), step(_PORT, 0, 8, 0, 1)]
        yield (_CONTAINER,), [_dial(_WILDCARD, _PUBLISHED, kind), *use]
    yield both, [scribble(_SCRIBBLE, 0, -1, 0, struct.pack("<III", 300, 7, 9))]  # The packet channel holds nonsense.
    yield both, [scribble(_SCRIBBLE, 2, 0, 5, b"\t"), step(_PORT, 0, 8), step(_CONNECT, _TCP)]  # A flag is 9.
    # Rings that claim to hold more than fits.
    yield both, [scribble(_SCRIBBLE, 0, -1, 0, struct.pack("<I", 1 << 30))]
    yield both, [_dial(_SERVER, _CIDR), step(_WRITE, 0, 1 << 30), step(_RECEIVE, 0)]


def _dial_virtual(last_byte: int) -> bytes:
    address = bytes(10) + bytes([255, 255, 248, 0, 0, last_byte])
    return step(_DIAL, 0, _TO_ADDRESS, 9, 1, _SPELT, _NAME, rest=address)


def _by_name() -> Iterator[tuple[tuple[int, ...], list[bytes]]]:
    found = step(_ANSWER, _DNS, 1, rest=text(message("a.example", 1, 0x8180, record(1, bytes([192, 0, 2, 200])))))
    for site in (b"a.example", b"other"):
        request = step(_WRITE, 0, 0, rest=b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % site)
        yield (_PROXY,), [_look_up("a.example"), found, _dial(_UNLISTED, _NAME), request, step(_DROP_RULES, 4)]
    for reply in (b"HTTP/1.1 200\r\n\r\n", b"HTTP/1.1 403\r\n\r\n", b"SSH\n\n", b""):
        tunnel = [_dial_virtual(1), step(_SEND, 0, rest=reply), step(_WAIT, 1 << 15)]
        yield (_UPSTREAM,), [_look_up("a.example"), *tunnel, *_talk(0)]
    yield (_UPSTREAM,), [_dial(_SERVER, _CIDR), _dial(_LISTED, _CIDR, channel=1), step(_END, 0, 1), _look_up("a.1")]
    yield (_UPSTREAM,), [_look_up("gateway.example"), _dial_virtual(1), step(_SEND, 0, rest=b"\0"), *_talk(0)]
    queries = b"".join(len(query).to_bytes(2) + query for query in (message("a.example"), message("other")))
    on_stream = [_dial(_LOOPBACK, _DNS, _RESOLVER), step(_WRITE, 0, 0, rest=text(queries)), found]
    yield (_PROXY,), [*on_stream, step(_STATE, 0, _SHUT_WRITE)]
    missing = step(_ANSWER, _DNS, 1, rest=text(message("example.corp.example", 1, 0x8183)))
    yield (
        (_PROXY, _CONTAINER),
        [_look_up("example"), missing, _look_up("other.corp.example"), _look_up("a.example", 65)],
    )


def _host_sockets() -> Iterator[tuple[tuple[int, ...], list[bytes]]]:
    both = (_COMPOSED, _WITHOUT_NAMESPACES)
    offer = step(_OFFER, 0, rest=text("/0/socket", _WORDS))
    yield both, [offer, _dial(_SERVER, _CIDR, _TO_SOCKET), *_talk(0)]
    yield both, [offer, _dial(_SERVER, _CIDR, _HOST_DATAGRAM), _dial(_SERVER, _CIDR, _BOUND_SOCKET, 1)]
    for kind in (_TCP, _UDP):
        served = [step(_OFFER_BOUND, 0, kind), _dial(_SERVER, _CIDR, _BOUND_SOCKET), step(_CONNECT_BOUND)]
        yield (_COMPOSED,), [*served, step(_STATE, _INCOMING, _ESTABLISHED), *_talk(_INCOMING)]
        yield (_COMPOSED,), [*served, step(_STATE, 0, _CLOSE)]


def seeds() -> Iterator[bytes]:
    for plans, series in (*_series(), *_by_name(), *_host_sockets()):
        yield from (step(plan) + b"".join(series) for plan in plans)
