"""Writes the format of harness/steps.h."""

import re
from collections.abc import Sequence

from tests.fuzz.catalogue import ROOT

_FIRST_WORD, _QUOTE = 0x80, 0xFF


def number(value: int) -> bytes:
    if 0 <= value < 16:
        return bytes([value])
    if -16 <= value < 0:
        return bytes([0xDF - value])
    value %= 1 << 64
    if value.bit_count() == 1:
        return bytes([0x7F + value.bit_length()])
    size = (value.bit_length() + 7) // 8
    return bytes([0xEF + size]) + value.to_bytes(size, "little")


def words_of(name: str, folder: str = "targets") -> list[str]:
    """The start of the harness's own list, as far as it is plain text."""
    listed = re.search(r'words\[\] = \{((?:\s*"[^"]*",)+)', (ROOT / f"tests/fuzz/{folder}/{name}.c").read_text())
    assert listed
    return re.findall(r'"([^"]*)"', listed[1])


def text(content: str | bytes, words: Sequence[str] = ()) -> bytes:
    """Bytes are quoted. In a string, each word is shortened, and `{N}` stands for the N-th after the plain ones."""
    if isinstance(content, bytes):
        return b"".join(bytes([_QUOTE, byte] if byte >= _FIRST_WORD else [byte]) for byte in content)
    codes = {word: chr(_FIRST_WORD + index) for index, word in enumerate((*words, "{0}", "{1}"))}
    pattern = "|".join(map(re.escape, sorted(codes, key=len, reverse=True)))
    return re.sub(pattern, lambda match: codes[match[0]], content).encode("latin-1")


def step(kind: int, *numbers: int, rest: bytes = b"") -> bytes:
    body = bytes([kind]) + b"".join(map(number, numbers)) + rest
    return bytes([len(body)]) + body


def scribble(kind: int, table: int, entry: int, offset: int, content: bytes) -> bytes:
    return step(kind, rest=bytes([table]) + number(entry) + number(offset) + content)
