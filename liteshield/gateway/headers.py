"""The headers that are about one connection or about a message's framing, which the gateway writes itself."""

import re
from collections.abc import Iterable

Headers = list[tuple[bytes, bytes]]

HOP_BY_HOP = frozenset(
    (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te", b"transfer-encoding", b"upgrade")
)
FRAMING = frozenset((b"host", b"content-length"))
RESERVED = HOP_BY_HOP | FRAMING | {b"expect", b"accept-encoding", b"sec-websocket-extensions"}
"""No policy can set these."""


def key_of(name: bytes) -> bytes:
    """Servers that pass headers on as variables cannot tell a hyphen from an underscore, a dot or any other sign."""
    return re.sub(rb"[^a-z0-9]", b"-", name.lower())


def tokens_of(headers: Iterable[tuple[bytes, bytes]], wanted: bytes) -> list[bytes]:
    """The items, in lower case, of a header that is a list. The names are in lower case."""
    items = (item.strip().lower() for name, value in headers if name == wanted for item in value.split(b","))
    return [item for item in items if item]
