"""Queries, and replies with aliases, compressed names and more addresses than are kept."""

import struct
from collections.abc import Iterator

_A, _ALIAS, _AAAA = 1, 5, 28
_FIRST_NAME = b"\xc0\x0c"


def _name(text: str) -> bytes:
    return b"".join(bytes([len(label)]) + label.encode() for label in text.split(".")) + b"\0"


def record(kind: int, data: bytes) -> bytes:
    return _FIRST_NAME + struct.pack(">HHIH", kind, 1, 30, len(data)) + data


def message(name: str, kind: int = _A, flags: int = 0x0100, *records: bytes) -> bytes:
    return (
        struct.pack(">6H", 7, flags, 1, len(records), 0, 0)
        + _name(name)
        + struct.pack(">HH", kind, 1)
        + b"".join(records)
    )


def seeds() -> Iterator[bytes]:
    for name in ("example.org", ".".join(["a" * 63] * 3 + ["b" * 61])):
        for kind, size in ((_A, 4), (_AAAA, 16)):
            address = record(kind, bytes(range(size)))
            yield message(name, kind)
            yield message(name, kind, 0x8180, record(_ALIAS, _name("other.example")), address)
            yield message(name, kind, 0x8180, *[address] * 17)
    yield message("example.org", _A, 0x8183)
    yield message("example.org", _A, 0x8380)
