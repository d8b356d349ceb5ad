"""Requests and hellos for allowed and forbidden sites, whole and in pieces, directly and through the proxy."""

from collections.abc import Iterator

from tests.fuzz.seeds.dns import message, record
from tests.fuzz.seeds.steps import step, text, words_of

_DIAL, _WRITE, _CLIENT_ROOM, _CLOSE, _ACCEPT, _SEND, _SERVER_ROOM, _END, _RUN_SHORT, _WAIT, _DROP_RULES = range(11)
_DIRECT, _AUDIT, _PROXY_AT_ADDRESS, _PROXY_IN_HOSTS, _PROXY_IN_DNS = range(5)
_GOOD, _MAIL, _NETWORK, _GATEWAY, _PROXY, _PROXY_ADDRESS, _FORBIDDEN = range(7)
_ENDS_LINES_AT_RETURN, _ENDS_CHUNK_LINES_AT_BOTH = 1, 2
_WORDS = words_of("relay")

_START = "GET / HTTP/1.1\r\nHost: good.example\r\n"
_EVIL = "GET / HTTP/1.1\r\nHost: evil.example\r\n\r\n"
_CHUNKED = _START + "Transfer-Encoding: gzip, chunked\r\n\r\n"
_REQUESTS = (
    _START + "\r\n" + _EVIL,
    _START + f"Content-Length: {len(_EVIL)}\r\n\r\n{_EVIL}{_START}\r\n",
    _CHUNKED + f"{len(_EVIL):x};a=b\r\n{_EVIL}\r\n0\r\nA: b\r\n\r\n{_START}\r\n",
    _START + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
    _START + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
    _START + "Host:\r\n evil.example\r\n\r\n",
    _START + "Host: {0}{0}\r\n",
    _START + "Cookie: {0}{0}\r\nHost: A.fine.example.:8443\r\nHost: gateway.fine.example",
    "\r\nOPTIONS * HTTP/1.1\nHost: 192.0.2.1\nHost: [::ffff:198.51.100.7]:1\n\n",
    "GET https://me:secret@good.example/ HTTP/1.1\r\n\r\nGET ftp://good.example/ HTTP/1.1\r\n",
    "GET http://mail.example:25/ HTTP/1.1\r\nHost: good.example\r\n\r\n",
    "CONNECT mail.example:25 HTTP/1.1\r\n\r\nEHLO me\r\n",
    "CONNECT mail.example:25\r\n\r\nREQMOD icap://good.example/\r\n",
    "GET key\r\n more\r\n",
    "GET https://good.example/\r\n",
)
_FINDINGS = (
    (0, "GET http://evil.example:0/\r\n"),
    (0, "GET {0}{0}://evil.example/\r\n"),
    (0, "POST /\r\nHost: evil.example\r\n\r\n"),
    (0, "SETUP rtsp://good.example/ RTSP/1.0\r\nHost: evil.example\r\n\r\n"),
    (0, "GET /\r\nTransfer-Encoding: x\r\nHost: evil.example\r\n\r\n"),
    (_ENDS_LINES_AT_RETURN, "GET / HTTP/1.1\rHost: evil.example\r\rmore"),
    (_ENDS_CHUNK_LINES_AT_BOTH, _CHUNKED + f"2;\nxx\r\n{len(_EVIL) + 5:x}\r\n0\r\n\r\n{_EVIL}\r\n0\r\n\r\n"),
)


def _vector(length_size: int, content: bytes) -> bytes:
    return len(content).to_bytes(length_size) + content


def _hello(*names: str, version: bytes = b"\3\3") -> bytes:
    extensions = b"\0\x2b" + _vector(2, b"\2\3\4")
    for name in names:
        extensions += b"\0\0" + _vector(2, _vector(2, b"\0" + _vector(2, name.encode())))
    body = version + bytes(32) + _vector(1, b"id") + _vector(2, b"\x13\1") + _vector(1, b"\0") + _vector(2, extensions)
    return b"\1" + _vector(3, body)


def _record(content: bytes, kind: int = 22) -> bytes:
    return bytes([kind, 3, 1]) + _vector(2, content)


def _write(content: str | bytes) -> bytes:
    return step(_WRITE, 0, rest=text(content, _WORDS))


def _send(content: str | bytes) -> bytes:
    return step(_SEND, 0, rest=text(content, _WORDS))


def _streams() -> Iterator[tuple[int, list[bytes]]]:
    yield from ((0, [_write(request)]) for request in _REQUESTS)
    yield from ((dialect, [_write(request)]) for dialect, request in _FINDINGS)
    for names in ((), ("good.example",), ("evil.example",), ("good.example", "evil.example")):
        hello = _hello(*names)
        yield 0, [_write(_record(hello) + _record(b"data", 23))]
        yield 0, [_write(_record(hello[:-5]) + _record(b"\1\x5a", 21)), _write(_record(hello[-5:]))]
    yield 0, [_write("CONNECT good.example:443 HTTP/1.1\r\n\r\n"), _write(_record(_hello("evil.example")))]
    yield 0, [_write(_record(_hello("evil.example", version=b"\2\0")))]  # A finding too.


def _series() -> Iterator[tuple[int, list[bytes]]]:
    connect = [step(_DIAL, _GOOD), step(_ACCEPT, 0)]
    talk = [_write(_START + "\r\n"), _send("HTTP/1.1 200\r\n\r\n{0}")]
    for ending in range(3):
        yield _DIRECT, [*connect, *talk, step(_END, 0, ending), step(_CLOSE, 0, 0), step(_END, 0, 2)]
        yield _DIRECT, [*connect, step(_SERVER_ROOM, 0, 9), *talk, step(_CLOSE, 0, ending), _send("more")]
    yield _DIRECT, [*connect, step(_CLIENT_ROOM, 0, 3), *talk, step(_CLIENT_ROOM, 0, 1 << 12), step(_DROP_RULES, 1)]
    yield _AUDIT, [*connect, _write(_EVIL + _START + " folded\r\n")]
    agree = _send("HTTP/1.1 200\r\nA: b\r\n\r\nbanner")
    for plan in (_DIRECT, _PROXY_AT_ADDRESS):
        for place in range(_FORBIDDEN + 1):
            yield plan, [step(_DIAL, place), _write(_START), step(_ACCEPT, 0), agree, _write(_EVIL)]
    for reply in (_send("HTTP/1.1 403\r\n\r\n"), _send("SSH\n\n"), _send("{0}" * 65), step(_END, 0), step(_WAIT, 1)):
        yield _PROXY_AT_ADDRESS, [*connect, reply]
    yield _PROXY_AT_ADDRESS, [step(_RUN_SHORT, 1, 1), *connect, *connect]
    yield _PROXY_IN_HOSTS, [step(_DIAL, _GOOD), step(_ACCEPT, 0, 1), step(_ACCEPT, 0), agree, *talk]
    found = _send(message("proxy.example", 1, 0x8180, record(1, bytes([203, 0, 113, 1]))))
    yield (
        _PROXY_IN_DNS,
        [step(_DIAL, _PROXY_ADDRESS), step(_DIAL, _GOOD), step(_SEND, 0), found, step(_ACCEPT, 0), agree],
    )
    yield _PROXY_IN_DNS, [step(_DIAL, _GOOD), _send(message("proxy.example", 1, 0x8180))]


def seeds() -> Iterator[bytes]:
    connect = step(_DIAL, _GOOD) + step(_ACCEPT, 0)
    for dialect, writes in _streams():
        start = step(_DIRECT, dialect) + connect
        yield start + b"".join(writes) + step(_CLOSE, 0, 0)
        yield start + step(_SERVER_ROOM, 0, 1 << 14, 7) + step(_CLIENT_ROOM, 0, 1 << 14, 11) + b"".join(writes)
    yield from (step(plan) + b"".join(series) for plan, series in _series())
