"""Makes plans without files, and reads plan files as docs/internals/plan.md describes them."""

import io
import struct
from collections import defaultdict

from liteshield import Plan, compile_policy
from liteshield.errors import Origin
from liteshield.policy.layer import Layer
from liteshield.policy.merging import merge


def plan_from(**settings) -> Plan:
    return compile_policy(merge([Layer.from_settings(settings, Origin.named("test"))]))


def read_records(encoded: bytes) -> dict[str, list[list[bytes]]]:
    """The fields of each record, by the record's name."""
    stream = io.BytesIO(encoded)
    assert stream.read(8) == b"LSPLAN1\n"
    records = defaultdict(list)
    while header := stream.read(4):
        fields = []
        for _ in range(*struct.unpack("<I", header)):
            fields.append(stream.read(*struct.unpack("<I", stream.read(4))))
            assert stream.read(1) == b"\0"
        records[fields[0].decode()].append(fields[1:])
    return dict(records)


def bits(bitmap: bytes) -> set[int]:
    return {item for item in range(8 * len(bitmap)) if bitmap[item // 8] >> item % 8 & 1}
