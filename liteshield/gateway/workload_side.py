"""Reads a workload's requests from one connection, within limits on their size and their pace."""

import asyncio
import contextlib
from http import HTTPStatus

import h11

from liteshield.gateway import launcher_pipe
from liteshield.gateway.requests import LONGEST_HEAD, Admitted, RefusalError, admit, unclear
from liteshield.gateway.settings import Host
from liteshield.gateway.streams import Stream

HEAD_SECONDS = 5
_IDLE_SECONDS = 300
_SHORT_BODY = 256 * 1024
_SHORT_BODY_SECONDS = 10
_BODY_PAUSE_SECONDS = 60
_LINGER_SECONDS = 2


class WorkloadSide:
    """Whatever is wrong with a request is raised as a `RefusalError`."""

    def __init__(self, host: Host, stream: Stream) -> None:
        self._host = host
        self.stream = stream
        self.http = h11.Connection(h11.SERVER, max_incomplete_event_size=LONGEST_HEAD)

    async def next_request(self) -> Admitted | None:
        """None if the workload has no more."""
        received = bytearray(self.http.trailing_data[0])
        if not received:
            with contextlib.suppress(TimeoutError):
                received += await self.stream.read(_IDLE_SECONDS)
            if not received:
                return None
            self.http.receive_data(bytes(received))
        deadline = asyncio.get_running_loop().time() + HEAD_SECONDS
        while not isinstance(request := self._next_event(), h11.Request):
            received += await self._receive(deadline - asyncio.get_running_loop().time())
        return admit(self._host, request, bytes(received[: len(received) - len(self.http.trailing_data[0])]))

    async def short_body(self, request: Admitted) -> bytes | None:
        """The whole body, or None for one that is to be passed on as it comes."""
        if request.length is None or request.length > _SHORT_BODY or (request.length and request.awaits_consent):
            return None
        deadline = asyncio.get_running_loop().time() + _SHORT_BODY_SECONDS
        body, is_whole = bytearray(), False
        while not is_whole:
            piece, is_whole = await self.next_piece(deadline - asyncio.get_running_loop().time())
            body += piece
        return bytes(body)

    async def next_piece(self, patience: float = _BODY_PAUSE_SECONDS) -> tuple[bytes, bool]:
        """All of the body that has come since the last call, and whether that ends it."""
        pieces: list[bytes] = []
        while not isinstance(event := self._next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Data):
                pieces.append(event.data)
            elif pieces:
                return b"".join(pieces), False
            else:
                await self._receive(patience)
        if event.headers:
            raise unclear(self._host, "it has headers after its body")
        return b"".join(pieces), True

    async def send(self, *events: h11.Event) -> None:
        await self.stream.write(b"".join(self.http.send(event) or b"" for event in events))

    async def refuse(self, refusal: RefusalError) -> None:
        """Reports it, and answers unless the server's response has begun. The connection is then to be closed."""
        text = self._host.secrets.mask(refusal.text.encode()).decode() if self._host.secrets else refusal.text
        launcher_pipe.report(refusal.kind, text)
        if self.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            raise ConnectionAbortedError
        lead = {"denied": "network.http has no rule for", "unclear": "refused a request to"}
        body = f"liteshield: {lead.get(refusal.kind, 'the gateway has no answer from')} {text}\n".encode()
        headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(body))), ("Connection", "close")]
        await self.send(h11.Response(status_code=refusal.status.value, headers=headers, reason=refusal.status.phrase))
        with contextlib.suppress(h11.LocalProtocolError):  # The response to a HEAD has no body.
            await self.send(h11.Data(body))

    async def linger(self) -> None:
        """Closing with a request's rest unread would reset the connection, and could destroy the response."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self.stream.read(_LINGER_SECONDS / 10):
                    pass

    def _next_event(self) -> object:
        try:
            return self.http.next_event()
        except h11.RemoteProtocolError as error:
            status = HTTPStatus(error.error_status_hint)
            is_too_large = status is HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
            # The library goes on to quote the line, which may hold the workload's own secrets.
            fault = str(error).partition(":")[0]
            cause = "its head is over 64 KiB" if is_too_large else f"it is malformed ({fault})"
            raise unclear(self._host, cause, status) from None

    async def _receive(self, patience: float) -> bytes:
        try:
            data = await self.stream.read(patience)
        except TimeoutError:
            raise unclear(self._host, "it comes too slowly", HTTPStatus.REQUEST_TIMEOUT) from None
        if not data:
            raise ConnectionAbortedError
        self.http.receive_data(data)
        return data
