"""A workload's connections, listeners, datagrams and paths under each plan, with signals and a second thread."""

import os
import struct
from collections.abc import Iterator

from tests.fuzz.seeds.dns import message, record
from tests.fuzz.seeds.steps import step, text, words_of

_OPEN, _CONNECT, _BIND, _LISTEN, _NAME, _ACCEPT, _WRITE, _READ, _CLOSE, _DUPLICATE, _EPOLL = range(11)
_OPTION, _FLAGS, _JUDGED, _PATH, _CLIENT, _SEND, _RECEIVE, _END, _ANSWER, _WAIT, _SIGNAL, _SWAP = range(11, 23)
_SECOND_THREAD = 0x80
_PROXY, _SWITCH, _CONTAINER, _COMPOSED, _JOINED, _AUDIT, _CLOSED = range(7)
_TCP, _TCP_6, _UDP, _UDP_6, _UNIX = range(5)
_NATURAL, _MAPPED, _UNSPECIFIED, _LOCAL, _RAW, _UNMAPPED = range(6)
_SERVER, _LISTED, _UNLISTED, _PEER, _HOST, _LOOPBACK, _WILDCARD, _LOOPBACK_6, _SERVER_6, _SPELT = range(10)
_DNS, _CIDR, _FORBIDDEN, _NAMED, _HOST_PORT = range(5)
_TIMEOUT, _REUSE_ADDRESS, _REUSE_PORT, _SEND_BUFFER = range(4)
_BLOCKS = 1
_TCP_CLIENT, _UDP_CLIENT, _PEER_CLIENT = range(3)
_SWITCHING = (_SWITCH, _CONTAINER)
_MODES = (_PROXY, *_SWITCHING)
_WORDS = words_of("../harness/outside")
_PATH_WORDS = words_of("../harness/workload_steps")

Series = Iterator[tuple[tuple[int, ...], list[bytes]]]


def _connect(address: int, port: int, slot: int = 0, form: int = _NATURAL) -> bytes:
    return step(_CONNECT, slot, form, address, port)


def _dial(address: int, port: int, slot: int = 0, kind: int = _TCP, blocks: int = 0) -> bytes:
    return step(_OPEN, slot, kind, blocks) + _connect(address, port, slot)


def _listen(kind: int = _TCP, address: int = _WILDCARD, port: int = _CIDR) -> bytes:
    spelt = bytes(16) if address == _SPELT else b""
    bind = step(_BIND, 0, _NATURAL, address, port, rest=spelt)
    return step(_OPEN, 0, kind) + step(_OPTION, 0, _REUSE_ADDRESS, 1) + bind + step(_LISTEN, 0)


def _talk(slot: int, ending: int = 0) -> list[bytes]:
    much = text("{0}" * 4, _WORDS)
    return [
        step(_NAME, slot, 0, 100),
        step(_NAME, slot, 1, 9),
        step(_WRITE, slot, 0, rest=much),
        step(_RECEIVE, 0),
        step(_SEND, 0, rest=much),
        step(_READ, slot),
        step(_END, 0, ending),
        step(_CLOSE, slot, 1),
        step(_CLOSE, slot, 3 + ending),
    ]


def _outward() -> Series:
    for ending in range(3):
        yield _MODES, [_dial(_SERVER, _CIDR, blocks=ending % 2), *_talk(0, ending)]
    refused = ((_UNLISTED, _CIDR), (_SERVER, _FORBIDDEN), (_HOST, _CIDR), (_LOOPBACK, _HOST_PORT))
    yield (*_MODES, _AUDIT), [_dial(*place, slot) for slot, place in enumerate(refused)]
    yield (_AUDIT,), [_dial(_SERVER, 9, blocks=_BLOCKS), _dial(_SERVER_6, _CIDR, 1, _TCP_6)]
    yield _MODES, [step(_OPEN, 0, _TCP_6), _connect(_HOST, _HOST_PORT, form=_MAPPED), *_talk(0)]
    carried = [step(_DUPLICATE, 0, 7, 1), step(_EPOLL, 0, 2), step(_EPOLL, 7, 2), step(_OPTION, 0, _SEND_BUFFER, 9999)]
    yield _SWITCHING, [step(_OPEN, 0, _TCP), *carried, step(_FLAGS, 0, os.O_ASYNC), _connect(_SERVER, _CIDR)]
    let_go = [_dial(_SERVER, _CIDR), _connect(_SERVER, _CIDR), step(_CONNECT, 0, _UNSPECIFIED)]
    again = [_connect(_SERVER, _FORBIDDEN), step(_BIND, 0, _NATURAL, _WILDCARD, 9), step(_LISTEN, 0)]
    yield _SWITCHING, [*let_go, *again, _connect(_LOOPBACK, _CIDR)]
    swap = step(_SWAP, 0, 1, 0, _NATURAL, _SERVER, _FORBIDDEN)
    for call in (_connect(_SERVER, _CIDR, 1), step(_LISTEN, 1)):
        for kind in (_UDP, _UNIX):
            yield _SWITCHING, [*let_go, step(_OPEN | _SECOND_THREAD, 1, kind), swap, call]
    yield _MODES, [step(_OPEN, 0, _TCP), step(_CONNECT, 0, _UNMAPPED), step(_CONNECT, 0, _RAW, 999), _connect(0, 0, 1)]
    yield _MODES, [step(_OPEN, 0, _TCP, _BLOCKS), step(_SIGNAL, 1), _connect(_SERVER, _CIDR), _connect(_SERVER, _CIDR)]
    yield (_COMPOSED,), [_dial(_PEER, _CIDR, blocks=_BLOCKS), step(_SEND, 0, rest=b"\0"), *_talk(0)]
    yield (_JOINED,), [_dial(_LOOPBACK, _HOST_PORT), step(_SEND, 0, rest=b"\0"), *_talk(0)]
    slow = [step(_OPEN, 0, _TCP, _BLOCKS), step(_OPTION, 0, _TIMEOUT, 1), _connect(_PEER, _CIDR), step(_WAIT, 64)]
    for end in (step(_SEND, 0, rest=b"\0"), step(_SEND, 0, rest=b"\1"), step(_SIGNAL, 0), step(_WAIT, 1 << 11)):
        yield (_COMPOSED,), [*slow, end, step(_WAIT, 64), step(_WAIT, 64)]


def _inward() -> Series:
    for kind, address in ((_TCP, _WILDCARD), (_TCP, _LOOPBACK), (_TCP_6, _SPELT), (_TCP_6, _LOOPBACK_6)):
        for source in (_LOOPBACK, _SERVER):
            client = step(_CLIENT, _TCP_CLIENT, source)
            yield _MODES, [_listen(kind, address), step(_NAME, 0, 0, 99), client, step(_ACCEPT, 0, 1), *_talk(1)]
    yield _MODES, [step(_CLIENT, _TCP_CLIENT), step(_WAIT, 1 << 14)]
    yield _SWITCHING, [_listen(), step(_LISTEN, 0), _dial(_LOOPBACK, _CIDR, 1), step(_ACCEPT, 0, 2), *_talk(1)]
    yield _SWITCHING, [_listen(), step(_CLOSE, 0, 3), _listen(_TCP_6, _LOOPBACK_6), step(_CLIENT, _TCP_CLIENT)]
    for target in range(4):
        request = struct.pack("<BB10x2B4BH", 2, target, 255, 255, 127, 0, 0, 1, 80).ljust(152, b"\0")
        yield (_COMPOSED,), [_listen(), step(_CLIENT, _PEER_CLIENT), step(_SEND, 0, rest=text(request)), *_talk(1)]
    yield (_COMPOSED,), [step(_CLIENT, _PEER_CLIENT)]
    local = [step(_OPEN, 0, _UNIX), step(_BIND, 0, _LOCAL, rest=b"\0a"), step(_LISTEN, 0), step(_OPEN, 1, _UNIX)]
    for first in (b"", step(_OPEN | _SECOND_THREAD, 3, _UDP)):
        yield _SWITCHING, [first, *local, step(_CONNECT, 1, _LOCAL, rest=b"\0a"), step(_WAIT, 1)]


def _datagrams() -> Series:
    for kind, address in ((_UDP, _SERVER), (_UDP, _UNLISTED), (_UDP_6, _SERVER_6)):
        talk = [step(_WRITE, 0, 0, rest=b"text"), step(_ANSWER, _CIDR, 0, rest=b"text"), step(_READ, 0)]
        yield (_PROXY, _CONTAINER), [_dial(address, _CIDR, kind=kind), *talk]
    for kind, address in ((_UDP, _WILDCARD), (_UDP_6, _LOOPBACK_6)):
        for source in (_LOOPBACK, _SERVER):
            talk = [step(_CLIENT, _UDP_CLIENT, source), step(_SEND, 0, rest=b"text"), step(_READ, 0, 1)]
            yield (_PROXY,), [_listen(kind, address), *talk, talk[1]]
    query = message("a.example")
    found = step(_ANSWER, _DNS, 1, rest=text(message("a.example", 1, 0x8180, record(1, bytes([192, 0, 2, 200])))))
    for kind, sent in ((_UDP, query), (_TCP, len(query).to_bytes(2) + query)):
        lookup = [_dial(_LOOPBACK, _DNS, 1, kind), step(_WRITE, 1, 0, rest=text(sent)), found, step(_READ, 1)]
        yield _MODES, [*lookup, _dial(_UNLISTED, _NAMED), *_talk(0)]
        yield (_PROXY,), [_listen(kind, port=_DNS), *lookup]


def _paths() -> Series:
    yield (_CLOSED,), [step(_JUDGED, argument) for argument in (0, 1, 1, 1, 3, 4, 5, 2)]
    yield (_PROXY,), [step(_JUDGED, 2)]
    for path in ("/ro/file", "/ro/new", "/rw/link", "/audited/file", "/hidden/file", "/new/new", "new"):
        calls = [step(_PATH, call, 1, 0, os.O_WRONLY | os.O_CREAT, rest=text(path, _PATH_WORDS)) for call in range(11)]
        yield (_CLOSED, _AUDIT), calls
    yield (_CLOSED,), [step(_PATH, 0, 0, 0, 0, rest=text("/ro", _PATH_WORDS)), step(_PATH, 1, 0, 1, 1, rest=b"file")]


def seeds() -> Iterator[bytes]:
    for family in (_outward, _inward, _datagrams, _paths):
        for plans, series in family():
            yield from (step(plan) + b"".join(series) for plan in plans)
