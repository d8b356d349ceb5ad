"""Reads the name that was asked for, and its addresses, out of a DNS answer or a hosts file."""

import contextlib
import struct
from collections import defaultdict
from ipaddress import ip_address

from liteshield.profile.record.addresses import Address, unpack_address

_HEADER_SIZE = 12
_IS_ANSWER, _ERROR_CODE = 0x8000, 0x000F
_POINTER = 0xC0
_ADDRESS_RECORDS = ((1, 4), (28, 16))  # The type and size of A and AAAA.


def parse_answer(message: bytes) -> tuple[str, list[Address]] | None:
    """Aliases are skipped: the question holds the name that the workload will ask for again."""
    try:
        flags, questions, answers = struct.unpack_from("!2xHHH", message)
        if flags & (_IS_ANSWER | _ERROR_CODE) != _IS_ANSWER or questions != 1:
            return None
        name, offset = _name(message, _HEADER_SIZE)
        offset += 4
        addresses = []
        for _ in range(answers):
            _, offset = _name(message, offset)
            kind, size = struct.unpack_from("!H6xH", message, offset)
            offset += 10 + size
            if (kind, size) in _ADDRESS_RECORDS and offset <= len(message):
                addresses.append(unpack_address(message[offset - size : offset]))
    except (IndexError, struct.error):
        return None
    return name, addresses


def parse_hosts(text: str) -> dict[Address, list[str]]:
    names: dict[Address, list[str]] = defaultdict(list)
    for words in (line.partition("#")[0].lower().split() for line in text.splitlines()):
        with contextlib.suppress(ValueError, IndexError):
            names[unpack_address(ip_address(words[0]).packed)] += words[1:]
    return names


def _name(message: bytes, offset: int) -> tuple[str, int]:
    """The labels up to the end or to a pointer, and the offset after them."""
    labels = []
    while 0 < (size := message[offset]) < _POINTER:
        labels.append(message[offset + 1 : offset + 1 + size])
        offset += 1 + size
    return b".".join(labels).lower().decode(errors="replace"), offset + (2 if size else 1)
