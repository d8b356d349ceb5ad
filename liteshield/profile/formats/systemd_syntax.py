"""The syntax of unit files: sections, continued lines, and words with quotes and escapes."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.profile.formats.systemd_expansion import unknown_specifiers, with_specifiers

_FALSE = ("0", "no", "n", "false", "f", "off", "")
_WORD = re.compile(r"""\s*((?:[^\s"'\\]|\\.|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')++)""")
_PIECE = re.compile(r"""\\x[0-9a-fA-F]{2}|\\[0-3][0-7]{2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\.|.""")
_ESCAPES = dict(zip("abfnrstv", "\a\b\f\n\r \t\v", strict=True))
_PLACEHOLDER = re.compile(r"@[A-Za-z_]\w*@")


class Setting(NamedTuple):
    section: str
    key: str
    value: str
    origin: Origin

    @property
    def enabled(self) -> bool:
        """Words such as "strict" count as yes."""
        return self.value.lower() not in _FALSE

    def words(self) -> list[str]:
        words, position = [], 0
        while found := _WORD.match(self.value, position):
            words.append(self._unquoted(found[1]))
            position = found.end()
        if self.value[position:].strip():
            raise LiteShieldError(f"a quote is not closed in {self.key}=", "close it, or escape it", self.origin)
        return words

    def _unquoted(self, word: str) -> str:
        content, quote = bytearray(), ""
        try:
            for piece in _PIECE.findall(word):
                if piece == quote or (not quote and piece in "\"'"):
                    quote = "" if quote else piece
                else:
                    content += _unescaped(piece)
            return content.decode()
        except ValueError as error:
            raise LiteShieldError(f"{quoted(word)} is not UTF-8 text", "check its escapes", self.origin) from error


def _unescaped(piece: str) -> bytes:
    if len(piece) <= 2:
        return (_ESCAPES.get(piece[1], piece[1]) if len(piece) == 2 else piece).encode()
    if piece[1] in "uU":
        return chr(int(piece[2:], 16)).encode()
    return bytes([int(piece[2:], 16) if piece[1] == "x" else int(piece[1:], 8)])


def has_placeholder(word: str) -> bool:
    """Whether a build system has yet to fill something in."""
    return _PLACEHOLDER.search(word) is not None


def literal(word: str, specifiers: Mapping[str, str]) -> str | None:
    """What `word` stands for, or `None` if only systemd or a build could tell."""
    return None if has_placeholder(word) or unknown_specifiers(word, specifiers) else with_specifiers(word, specifiers)


def read_settings(text: str, file: Origin) -> Iterator[Setting]:
    section = ""
    for line, origin in _lines(text, file):
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1]
        elif not equals or not re.fullmatch(r"[\w.-]+", key.strip()):
            raise LiteShieldError(f"{quoted(line)} is not a setting", "write [Section] or Key=value", origin)
        elif not section:
            raise LiteShieldError(f"{key.strip()}= is outside any section", "put [Service] above it", origin)
        else:
            yield Setting(section, key.strip(), value.strip(), origin)


def _lines(text: str, file: Origin) -> Iterator[tuple[str, Origin]]:
    parts: list[str] = []
    origin = file
    for number, line in enumerate([*map(str.strip, text.split("\n")), ""], 1):
        if line.startswith(("#", ";")):
            continue
        if not parts:
            origin = file.at(number, 1)
        continued = (len(line) - len(line.rstrip("\\"))) % 2
        parts.append(line[:-1] if continued else line)
        if not continued:
            if joined := " ".join(parts).strip():
                yield joined, origin
            parts = []


class Service:
    """The settings of [Service]. Those that nobody takes are left in `remaining`."""

    def __init__(self, settings: list[Setting], specifiers: dict[str, str]) -> None:
        self.specifiers = specifiers
        """Those that the unit's name gives."""
        self.remaining: dict[str, list[Setting]] = {}
        for setting in settings:
            self.remaining.setdefault(setting.key, []).append(setting)

    def take(self, key: str) -> list[Setting]:
        """The assignments since the last empty one, which resets a list."""
        settings = self.remaining.pop(key, [])
        resets = [position for position, setting in enumerate(settings) if not setting.value]
        return settings[resets[-1] + 1 :] if resets else settings

    def take_enabled(self, key: str) -> Setting | None:
        """The last assignment, unless it says no."""
        settings = self.take(key)
        return settings[-1] if settings and settings[-1].enabled else None
