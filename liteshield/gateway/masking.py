"""Replaces secrets that a server echoes with as many asterisks, so that lengths stay right.

A secret may lie across two pieces of a stream, so the end of each piece is held back. How much is held must not depend
on the secret: a workload that has a guess echoed could otherwise learn from the delay whether the secret starts so.
"""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

SHORTEST_SECRET = 4
_SHORTEST_ENCODED = 8
"""Anything shorter would be in a large download by chance."""
_TELLING_START = 4
_PRINTABLE = bytes(range(0x20, 0x7F))
_JSON_ESCAPES = (("<>&", r"\u{:04x}"), ("<>&='", r"\u{:04x}"), ("<>&+'`", r"\u{:04X}"))
"""What the usual encoders escape without need, and how: Go's, Gson and .NET's."""
_HTML_ESCAPES = (("/", "&#x{:X};"), ("=`", "&#x{:X};"), ("/=`", "&#x{:X};"), ("+", "&#{};"), ("+/=", "&#x{:x};"))
"""The same for validator.js, Handlebars, Mustache, Go's templates and OWASP's encoder."""


class Secrets:
    """The values are printable ASCII, and so is each of their spellings."""

    def __init__(self, values: Iterable[bytes]) -> None:
        self._spellings = {spelling for value in values for spelling in _spellings(value)}
        self.longest = max(map(len, self._spellings), default=0)
        self._may_be_probed = False

    def mask(self, text: bytes, shown: bytes | None = None) -> bytes:
        """`shown` is `text` with some of it masked already."""
        masked = None
        for spelling in self._spellings:
            start = text.find(spelling)
            while start >= 0:
                masked = masked or bytearray(shown or text)
                masked[start : start + len(spelling)] = b"*" * len(spelling)
                start = text.find(spelling, start + len(spelling))
        return bytes(masked) if masked else shown or text

    def may_release(self, tail: bytes) -> bool:
        """Whether a stream that pauses after `tail` may have it. After one no, all are, so guesses learn no more."""
        self._may_be_probed = self._may_be_probed or any(_ends_within(tail, each) for each in self._spellings)
        return not self._may_be_probed


class Masker:
    """Masks one stream."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._tail = b""
        """The last bytes as they came, in which a secret could still start."""
        self._held = b""
        """Those of them that have not been given out, masked."""

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def feed(self, piece: bytes) -> bytes:
        text = self._tail + piece
        given = len(self._tail) - len(self._held)
        shown = text if self._tail.endswith(self._held) else self._tail[:given] + self._held + piece
        shown = self._secrets.mask(text, shown)
        end = text[-self._secrets.longest :]
        tail_start = len(text) - len(end) + len(end.rstrip(_PRINTABLE))
        border = max(given, tail_start)
        self._tail, self._held = text[tail_start:], shown[border:]
        return shown[given:border]

    def pause(self) -> bytes:
        """For a stream that has gone quiet, whose reader may be waiting for what is held."""
        if not self._secrets.may_release(self._tail):
            return b""
        held, self._held = self._held, b""
        return held

    def finish(self) -> bytes:
        held, self._tail, self._held = self._held, b"", b""
        return held


def _ends_within(text: bytes, spelling: bytes) -> bool:
    """Whether the text ends with a telling part of the spelling, and not with all of it."""
    start = max(0, len(text) - len(spelling) + 1)
    while (start := text.find(spelling[:_TELLING_START], start)) >= 0:
        if spelling.startswith(text[start:]):
            return True
        start += 1
    return False


def _spellings(value: bytes) -> Iterator[bytes]:
    """As it is, and as URLs, JSON, HTML, hexadecimal and Base64 have it."""
    text = value.decode()
    escaped = [quote(text), quote(text, safe=""), quote_plus(text)]
    escaped += [re.sub("%..", lambda escape: escape[0].lower(), each) for each in escaped]
    in_json, in_html = json.dumps(text)[1:-1], html.escape(text)
    for plain, escapes in ((in_json, _JSON_ESCAPES), (in_html, _HTML_ESCAPES)):
        escaped += [plain.translate({ord(each): form.format(ord(each)) for each in signs}) for signs, form in escapes]
    yield from (each.encode() for each in (text, *escaped, in_json, in_json.replace("/", "\\/"), in_html))
    encoded = [value.hex().encode(), value.hex().upper().encode(), *_in_base64(value)]
    yield from (each for each in encoded if len(each) >= _SHORTEST_ENCODED)


def _in_base64(value: bytes) -> Iterator[bytes]:
    """For each offset within a longer text, the letters that depend on the value alone."""
    for offset in range(3):
        first, end = -(-offset * 8 // 6), (offset + len(value)) * 8 // 6
        yield base64.b64encode(bytes(offset) + value)[first:end]
        yield base64.urlsafe_b64encode(bytes(offset) + value)[first:end]
