"""Carries a WebSocket. The server's messages are taken apart, so that a secret is masked across their fragments."""

import asyncio
from collections.abc import Callable, Iterator

from wsproto.frame_protocol import Frame, FrameProtocol, Opcode, ParseFailed

from liteshield.gateway.masking import Masker, Secrets
from liteshield.gateway.responses import BadResponseError
from liteshield.gateway.streams import Stream


class _MessageMasker:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._masker = Masker(secrets)
        self._from_server = FrameProtocol(client=True, extensions=[])
        self._to_workload = FrameProtocol(client=False, extensions=[])
        self._is_closed = False

    def feed(self, data: bytes) -> bytes:
        if self._is_closed:
            return b""  # The library would keep all that follows a closing frame, and never read it.
        self._from_server.receive_bytes(data)
        try:
            return b"".join(self._rewritten())
        except ParseFailed:
            raise BadResponseError("it has sent a malformed WebSocket frame") from None

    def _rewritten(self) -> Iterator[bytes | bytearray]:
        for frame in self._from_server.received_frames():
            if isinstance(frame.payload, tuple):
                self._is_closed = True
                code, reason = frame.payload
                yield self._to_workload.close(code, self._secrets.mask(reason.encode()).decode() or None)
            else:
                payload = frame.payload.encode() if isinstance(frame.payload, str) else bytes(frame.payload)
                yield self._rewrite(frame, payload)

    def _rewrite(self, frame: Frame, payload: bytes) -> bytes | bytearray:
        if frame.opcode is Opcode.PING:
            return self._to_workload.ping(self._secrets.mask(payload))
        if frame.opcode is Opcode.PONG:
            return self._to_workload.pong(self._secrets.mask(payload))
        # Only ASCII is ever masked or held back, so text stays whole.
        shown = self._masker.feed(payload) + (self._masker.finish() if frame.message_finished else b"")
        if not shown and not frame.message_finished:
            return b""
        message = shown.decode() if frame.opcode is Opcode.TEXT else shown
        return self._to_workload.send_data(message, fin=frame.message_finished)


async def carry(workload: Stream, server: Stream, unsent: bytes, unread: bytes, secrets: Secrets | None) -> None:
    """Until the server ends. `unsent` has come from the workload already, and `unread` from the server."""
    sending = asyncio.create_task(_send(workload, server, unsent))
    try:
        await _copy(server, workload, unread, _MessageMasker(secrets).feed if secrets else bytes)
    finally:
        sending.cancel()


async def _send(workload: Stream, server: Stream, first: bytes) -> None:
    try:
        await _copy(workload, server, first, bytes)
        server.close()
    except ConnectionError:
        server.abort()


async def _copy(source: Stream, target: Stream, first: bytes, rewrite: Callable[[bytes], bytes]) -> None:
    data = first or await source.read()
    while data:
        await target.write(rewrite(data))
        data = await source.read()
