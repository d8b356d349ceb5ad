"""Brings a request's path into one spelling, and matches that with a rule's patterns.

Servers differ in how they read a path. What could climb out of a folder on any of them is refused. What only some take
for a separator passes where the rule has no patterns, and otherwise only where a pattern spells it out.
"""

import re
import string
from urllib.parse import unquote

_UNRESERVED = frozenset(f"{string.ascii_letters}{string.digits}-_~")
_ESCAPE = re.compile("%([0-9A-Fa-f]{2})?")
_FORBIDDEN = re.compile(r"[^!-~]|[\\#]")
_DISPUTED = ("%2F", "%5C", "%3F", "%23", "%3B", "%25", ";", "//")
_DOT_SEGMENT = re.compile(r"[/\\]\.[. ]*(?:[/\\;?#]|$)|\xc0[\xae\xaf]|\xc1\x9c")
"""The last two are a dot or a slash in too many bytes of UTF-8, which lenient decoders take."""
_DECODINGS = 4


class UnclearPathError(Exception):
    """Its argument completes "the path ..."."""


def normalise(path: str) -> str:
    """Decodes what needs no escape, puts other escapes in upper case, and resolves "." and ".."."""
    if not path.startswith("/"):
        raise UnclearPathError('does not start with "/"')
    if _FORBIDDEN.search(path):
        raise UnclearPathError("holds a character that must be escaped")
    path = _without_dot_segments(_ESCAPE.sub(_respell, path))
    decoded = path
    for _ in range(_DECODINGS):
        if _DOT_SEGMENT.search(decoded):
            raise UnclearPathError('hides a "." or ".."')
        if decoded == (decoded := unquote(decoded, "latin-1")):
            return path
    raise UnclearPathError("is escaped too many times")


def matches(pattern: str, path: str) -> bool:
    """Both are normalised. A `*` stands for any text, slashes included, that holds no disputed separator.

    With another pattern as `path`, it says whether this one matches all that the other does.
    """
    if any(path.count(separator) != pattern.count(separator) for separator in _DISPUTED):
        return False
    first, *pieces = pattern.split("*")
    if not pieces:
        return path == first
    position, end = len(first), len(path) - len(pieces[-1])
    if position > end or not path.startswith(first) or not path.endswith(pieces[-1]):
        return False
    for piece in pieces[:-1]:
        position = path.find(piece, position, end)
        if position < 0:
            return False
        position += len(piece)
    return True


def _respell(escape: re.Match[str]) -> str:
    if not escape[1]:
        raise UnclearPathError('holds a "%" that starts no escape')
    letter = chr(int(escape[1], 16))
    if letter == ".":
        raise UnclearPathError("holds an escaped dot")
    if letter < " " or letter == "\x7f":
        raise UnclearPathError("holds an escaped control character")
    return letter if letter in _UNRESERVED else escape[0].upper()


def _without_dot_segments(path: str) -> str:
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)
