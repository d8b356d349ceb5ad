"""Turns a server's response into the one that the workload gets, with its secrets masked."""

import zlib
from collections.abc import Iterator

import h11

from liteshield.gateway.headers import HOP_BY_HOP, Headers, tokens_of
from liteshield.gateway.masking import Masker, Secrets

_LARGEST_PIECE = 256 * 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_DECODED = ([b"gzip"], [b"x-gzip"], [b"deflate"])


class BadResponseError(Exception):
    """Its argument says why the response cannot be passed on. It holds nothing that the server has sent."""


def masked_headers(headers: Headers, secrets: Secrets | None) -> Headers:
    """A length that holds a secret would be no number once masked. Without it, the body goes in chunks."""
    if not secrets:
        return headers
    masked = [(secrets.mask(name), secrets.mask(value)) for name, value in headers]
    return [(name, value) for name, value in masked if name.lower() != b"content-length" or value.isdigit()]


def interim_head(response: h11.InformationalResponse, secrets: Secrets | None) -> h11.InformationalResponse:
    headers = _passed_headers(response, secrets, set())
    if response.status_code == 101:
        if tokens_of(response.headers, b"upgrade") != [b"websocket"]:
            raise BadResponseError("it switches to another protocol than WebSocket")
        if secrets and tokens_of(response.headers, b"sec-websocket-extensions"):
            raise BadResponseError("it turns on a WebSocket extension, in which a secret could not be masked")
        headers += [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    return h11.InformationalResponse(
        status_code=response.status_code, headers=headers, reason=_reason(response, secrets)
    )


class Response:
    """A final response. A server that compresses it although it was asked not to has it unpacked, for the masking."""

    def __init__(self, response: h11.Response, method: bytes, secrets: Secrets | None) -> None:
        self._masker = Masker(secrets) if secrets else None
        self._unpacker: _Unpacker | None = None
        dropped = {b"content-length"} if tokens_of(response.headers, b"transfer-encoding") else set()
        encodings = [each for each in tokens_of(response.headers, b"content-encoding") if each != b"identity"]
        if secrets and encodings and method != b"HEAD" and response.status_code not in (204, 304):
            if encodings not in _DECODED:
                raise BadResponseError("its response has an encoding in which a secret could not be masked")
            self._unpacker = _Unpacker()
            dropped |= {b"content-length", b"content-encoding"}
        headers = _passed_headers(response, secrets, dropped)
        self.head = h11.Response(status_code=response.status_code, headers=headers, reason=_reason(response, secrets))

    @property
    def is_holding(self) -> bool:
        return bool(self._masker and self._masker.is_holding)

    def feed(self, data: bytes) -> Iterator[bytes]:
        for piece in self._unpacker.feed(data) if self._unpacker else [data]:
            yield self._masker.feed(piece) if self._masker else piece

    def pause(self) -> bytes:
        return self._masker.pause() if self._masker else b""

    def finish(self) -> bytes:
        if self._unpacker and not self._unpacker.is_whole:
            raise BadResponseError("its compressed response is cut short")
        return self._masker.finish() if self._masker else b""


class _Unpacker:
    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP_OR_ZLIB)
        self.is_whole = True

    def feed(self, data: bytes) -> Iterator[bytes]:
        """In bounded pieces, however much the data stands for."""
        has_more = bool(data)
        while has_more:
            try:
                piece = self._member.decompress(data, _LARGEST_PIECE)
            except zlib.error:
                raise BadResponseError("its compressed response is damaged") from None
            self.is_whole = self._member.eof
            if self.is_whole:
                data, self._member = self._member.unused_data, zlib.decompressobj(_GZIP_OR_ZLIB)
            else:
                data = self._member.unconsumed_tail
            has_more = bool(data) or (len(piece) == _LARGEST_PIECE and not self.is_whole)
            yield piece


def _passed_headers(
    response: h11.Response | h11.InformationalResponse, secrets: Secrets | None, dropped: set[bytes]
) -> Headers:
    """`Alt-Svc` would send the client to ports and protocols that the gateway does not serve."""
    dropped = {*dropped, *HOP_BY_HOP, b"alt-svc"}
    return masked_headers([each for each in response.headers.raw_items() if each[0].lower() not in dropped], secrets)


def _reason(response: h11.Response | h11.InformationalResponse, secrets: Secrets | None) -> bytes:
    return secrets.mask(response.reason) if secrets else response.reason
