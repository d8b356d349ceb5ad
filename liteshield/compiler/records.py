"""The framing of a plan's records, as docs/internals/plan.md describes it."""

import struct
from collections.abc import Iterable, Sequence

MAGIC = b"LSPLAN1\n"

Field = str | int | bytes
_COUNT = struct.Struct("<I")


def encode_records(records: Iterable[Sequence[Field]]) -> bytes:
    """These can be appended to an encoded plan."""
    return b"".join(map(_encode_record, records))


def decode_records(encoded: bytes) -> list[list[bytes]]:
    """Only for what `encode_records` made."""
    records, position = [], 0
    while position < len(encoded):
        (count,) = _COUNT.unpack_from(encoded, position)
        position += _COUNT.size
        fields = []
        for _ in range(count):
            (size,) = _COUNT.unpack_from(encoded, position)
            position += _COUNT.size
            fields.append(encoded[position : position + size])
            position += size + 1
        records.append(fields)
    return records


def _encode_record(fields: Sequence[Field]) -> bytes:
    # Arguments and variables from the caller may hold bytes that are not UTF-8, which Python keeps as surrogates.
    encoded = [field if isinstance(field, bytes) else str(field).encode(errors="surrogateescape") for field in fields]
    return _COUNT.pack(len(encoded)) + b"".join(_COUNT.pack(len(data)) + data + b"\0" for data in encoded)
