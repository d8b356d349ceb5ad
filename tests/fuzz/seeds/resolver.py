"""Lookups of allowed, forbidden, short and local names, and name servers that answer, truncate, fail or lie."""

import struct
from collections.abc import Iterator
from ipaddress import ip_address

from tests.fuzz.seeds.dns import message, record
from tests.fuzz.seeds.steps import step, text, words_of

_ASK, _OPEN, _ASK_ON_STREAM, _ROOM, _CLOSE, _ANSWER, _SEND, _ACCEPT, _END, _RUN_SHORT, _WAIT, _END_WORKLOAD = range(12)
_PLANS = _DIRECT, _AUDIT, _GATEWAY, _UPSTREAM, _CONTAINER = range(5)
_A, _TEXT, _AAAA, _SERVICE, _HTTPS, _ANY = 1, 16, 28, 33, 65, 255
_FAILURE, _NO_SUCH_NAME, _TRUNCATED = 2, 3, 0x200
_WORDS = words_of("resolver")
_NAMES = (
    *("good.example", "GOOD.example", "evil.example", "a.fine.example", "fine.example", "a.test.example"),
    *("good", "good.corp.test", "fine.evil.test", "fine.corp.test", "listed.example", "listed.fine.example"),
    *("gateway.example", "gateway.fine.example", "peer", "host.liteshield.internal", "a.1"),
)


def _query(name: str, kind: int = _A, options: bytes = b"") -> bytes:
    """The words stay words, so that the fuzzer can exchange them."""
    content = text(message(name, kind) + options)
    for word in _WORDS:
        content = content.replace(word.encode(), text(word, _WORDS))
    return content


def _ask(name: str, kind: int = _A, count: int = 1) -> bytes:
    return step(_ASK, count, rest=_query(name, kind))


def _give(address: str, count: int = 1) -> bytes:
    packed = ip_address(address).packed
    return step(_ANSWER, 0, 0, count, rest=text(record(_A if len(packed) == 4 else _AAAA, packed)))


def _series() -> Iterator[list[bytes]]:
    for name in _NAMES:
        yield [_ask(name), _give("192.0.2.1"), _ask(name, _AAAA), _give("2001:db8::1"), _ask(name, _TEXT)]
    for address in ("127.0.0.1", "0.0.0.1", "169.254.7.7", "248.0.0.1", "240.0.0.1"):
        yield [_ask("a.test.example"), _give(address), _ask("gateway.fine.example"), _give(address)]
    yield [_ask("gateway.example"), _ask("gateway.fine.example"), _give("248.0.0.1")]  # A finding.
    yield [_ask("good.example", _AAAA), _give("fe80::7"), _ask("good.example", _AAAA), _give("::1")]
    yield [_ask("good"), step(_ANSWER, 0, _NO_SUCH_NAME), step(_ANSWER, 0, _FAILURE), _give("192.0.2.2")]
    records = step(_ANSWER, 0, 0, 1, rest=text(record(_TEXT, b"\4text")))
    yield [_ask("_a._tcp.good.example", _SERVICE), records, _ask("good.example", _HTTPS), _ask("good.example", _ANY)]
    large = step(_ASK, 0, rest=_query("good.example", _A, struct.pack(">BHH", 0, 41, 8000)))
    yield [large, step(_ANSWER, 0, _TRUNCATED), step(_ACCEPT, 0), _give("192.0.2.3", 200)]
    for failure in (step(_ACCEPT, 0, 1), step(_ACCEPT, 0) + step(_SEND, 0, rest=b"\0\3ab") + step(_END, 0)):
        yield [_ask("good.example"), step(_ANSWER, 0, _TRUNCATED), failure, step(_END, 0, 1)]
    forged = step(_SEND, 0, rest=text(message("good.example", _A, 0x8180, record(_A, bytes([192, 0, 2, 4])))))
    yield [_ask("good.example"), forged, step(_WAIT, 1 << 11), step(_RUN_SHORT, 1, 1), _ask("good.example")]
    on_stream = [step(_OPEN), *(step(_ASK_ON_STREAM, 0, 1, rest=_query(name)) for name in _NAMES[1:4])]
    yield [*on_stream, _give("192.0.2.1"), _give("192.0.2.2"), step(_CLOSE, 0, 0)]
    yield [*on_stream, step(_ROOM, 0, 9, 3), _give("192.0.2.1"), step(_WAIT, 1 << 14)]
    yield [*on_stream, step(_END_WORKLOAD), step(_OPEN), step(_ASK_ON_STREAM, 0, 0, rest=b"\0\1xy")]


def seeds() -> Iterator[bytes]:
    for series in _series():
        yield from (step(plan) + b"".join(series) for plan in _PLANS)
    yield step(_DIRECT) + _ask("good.example", count=130)
