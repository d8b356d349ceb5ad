"""Keeps secrets out of whatever a module returns.

Ansible's `no_log` would hide the whole result, the cause of a failure included, and knows nothing of older secrets.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

MASK = "********"
# Shorter lines of a secret, such as a brace, give nothing away.
_SHORTEST_LINE = 8
_YAML_ESCAPES = dict(zip('\0\a\b\t\n\v\f\r\x1b"\\\x85\u2028\u2029', '0abtnvfre"\\NLP'))  # noqa: B905 (Python 3.9 loads this)
_YAML_PLAIN = re.compile("[\x20-\x7e\xa0-\ud7ff\ue000-\ufefe\uff00-\ufffd]")


def _in_yaml(letter: str) -> str:
    """As the composition spells it between double quotes."""
    if letter in _YAML_ESCAPES:
        return "\\" + _YAML_ESCAPES[letter]
    if _YAML_PLAIN.match(letter):
        return letter
    code = ord(letter)
    if code < 1 << 8:
        return f"\\x{code:02X}"
    return f"\\u{code:04X}" if code < 1 << 16 else f"\\U{code:08X}"


class Mask:
    def __init__(self) -> None:
        self._spellings: set[str] = set()

    def learn(self, releases: Iterable[Path]) -> None:
        for release in releases:
            for file in release.glob("secrets/*"):
                secret = file.read_bytes().decode(errors="replace").strip()
                lines = [line for line in map(str.strip, secret.splitlines()) if len(line) >= _SHORTEST_LINE]
                for text in filter(None, (secret, *lines)):
                    escaped = json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)
                    self._spellings |= {text, "".join(map(_in_yaml, text)), *(spelling[1:-1] for spelling in escaped)}

    def __call__(self, value: Any) -> Any:
        """Text, or plain data, with each secret replaced. Keys stay as they are."""
        if isinstance(value, dict):
            return {key: self(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, str) and self._spellings:
            return re.sub("|".join(map(re.escape, sorted(self._spellings, key=len, reverse=True))), MASK, value)
        return value
