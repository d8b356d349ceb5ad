"""Reads what the gateway has written, without the libraries that the gateway uses.

A stream may stop anywhere. Up to there it must keep to a grammar so narrow that no two parsers could disagree on it.
"""

import re
from dataclasses import dataclass, field

_TOKEN = rb"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_HEADER = re.compile(rb"(%b): ([^\r\n\0]*)" % _TOKEN)
REQUEST_LINE = re.compile(rb"(%b) (/[!-~]*) HTTP/1\.1" % _TOKEN)
STATUS_LINE = re.compile(rb"HTTP/1\.1 (\d{3}) ([^\r\n\0]*)")


@dataclass
class Message:
    line: tuple[bytes, ...]
    headers: list[tuple[bytes, bytes]]
    head_end: int
    body: bytes = b""
    trailers: list[tuple[bytes, bytes]] = field(default_factory=list)

    def values(self, wanted):
        return [value for name, value in self.headers if name.lower() == wanted]


class Reader:
    def __init__(self, stream):
        self.stream, self.position = bytes(stream), 0

    def head(self, first_line):
        """None if the stream stops before its end."""
        line = self._line()
        headers = self._headers()
        if headers is None:
            return None
        parts = first_line.fullmatch(line)
        assert parts, f"a malformed first line: {line}"
        return Message(parts.groups(), headers, self.position)

    def body(self, message, lasts_to_the_end=False):
        lengths, codings = message.values(b"content-length"), message.values(b"transfer-encoding")
        assert len(lengths + codings) <= 1, f"two lengths: {message}"
        if codings:
            assert codings == [b"chunked"]
            message.body = b"".join(self._chunks())
            message.trailers = self._headers() or []
        elif lengths:
            assert lengths[0].isdigit(), f"a malformed length: {message}"
            message.body = self._take(int(lengths[0]))
        elif lasts_to_the_end:
            message.body = self._take(len(self.stream))

    def websocket_messages(self):
        """The payloads of a server's frames, with the fragments of each message joined."""
        message = b""
        while len(start := self._take(2)) == 2:
            assert not start[0] & 0x70, "a frame that an extension has changed"
            assert not start[1] & 0x80, "a masked frame"
            size = int.from_bytes(self._take({126: 2, 127: 8}[start[1]])) if start[1] >= 126 else start[1]
            if start[0] & 0x08:
                yield self._take(size)
                continue
            message += self._take(size)
            if start[0] & 0x80:
                yield message
                message = b""
        yield message

    def _take(self, size):
        taken = self.stream[self.position : self.position + size]
        self.position += len(taken)
        return taken

    def _line(self):
        end = self.stream.find(b"\r\n", self.position)
        if end < 0:
            self.position = len(self.stream)
            return None
        return self._take(end + 2 - self.position)[:-2]

    def _headers(self):
        headers = []
        while line := self._line():
            header = _HEADER.fullmatch(line)
            assert header, f"a malformed header: {line}"
            headers.append(header.groups())
        return None if line is None else headers

    def _chunks(self):
        while (line := self._line()) not in (None, b"0"):
            assert re.fullmatch(rb"[1-9a-f][0-9a-f]*", line), f"a malformed size: {line}"
            yield self._take(int(line, 16))
            assert b"\r\n".startswith(self._take(2)), "a chunk that is longer than its size"
