"""Serves one connection of the workload's: each request in turn goes to the server, and its response comes back.

The gateway follows no redirect. A client that does makes a new request, which gets only what its own host's rules add.
"""

import asyncio
import contextlib
import ssl
from http import HTTPStatus

import h11

from liteshield.gateway import websockets
from liteshield.gateway.requests import Admitted, RefusalError
from liteshield.gateway.responses import BadResponseError, Response, interim_head, masked_headers
from liteshield.gateway.server_side import ServerSide
from liteshield.gateway.settings import Host
from liteshield.gateway.streams import Stream
from liteshield.gateway.workload_side import WorkloadSide

_PAUSE_SECONDS = 0.02
"""After this long without a byte, a response counts as a stream whose reader waits."""
_LARGEST_WRITE = 256 * 1024


class Exchanges:
    def __init__(self, host: Host, context: ssl.SSLContext | None, stream: Stream) -> None:
        self._host = host
        self._context = context
        self._workload = WorkloadSide(host, stream)
        self._server: ServerSide | None = None

    async def serve(self) -> None:
        """Closes both connections, and resets them unless all has gone well."""
        is_orderly = False
        try:
            with contextlib.suppress(ConnectionError):
                await self._serve_requests()
                is_orderly = True
        finally:
            self._leave_server()
            if is_orderly:
                self._workload.stream.close()
            else:
                self._workload.stream.abort()

    async def _serve_requests(self) -> None:
        http = self._workload.http
        try:
            while request := await self._workload.next_request():
                await self._exchange(request)
                if http.our_state is not h11.DONE or http.their_state is not h11.DONE:
                    break
                http.start_next_cycle()
        except RefusalError as refusal:
            await self._workload.refuse(refusal)
        except BadResponseError as error:
            if self._server and self._server.was_kept:
                # It was closing as the request left. Clients know to try again if they see just that.
                raise ConnectionResetError from None
            await self._workload.refuse(RefusalError(HTTPStatus.BAD_GATEWAY, "failed", f"{self._host.url}: {error}"))
        if http.their_state not in (h11.IDLE, h11.DONE, h11.MUST_CLOSE, h11.SWITCHED_PROTOCOL):
            self._leave_server()
            await self._workload.linger()

    def _leave_server(self) -> None:
        if server := self._server:
            self._server = None
            if server.http.their_state in (h11.IDLE, h11.DONE, h11.MUST_CLOSE, h11.SWITCHED_PROTOCOL):
                server.stream.close()
            else:
                server.stream.abort()

    async def _exchange(self, request: Admitted) -> None:
        body = await self._workload.short_body(request)
        if not (self._server and self._server.start_next_request()):
            self._leave_server()
            self._server = await ServerSide.connect(self._host, self._context)
        server = self._server
        if body is not None:
            await server.send(request.for_server(body), h11.Data(body), h11.EndOfMessage())
            await self._relay_response(server, request)
            return
        await server.send(request.for_server(None))
        sending = asyncio.create_task(self._send_body(server))
        try:
            await self._relay_response(server, request)
        except BadResponseError:
            if sending.done() and (fault := sending.result()):
                raise fault from None
            raise
        finally:
            sending.cancel()
            await asyncio.wait([sending])

    async def _send_body(self, server: ServerSide) -> Exception | None:
        """Beside the response, which may come first. Returns the workload's fault, after which the server is reset."""
        while True:
            try:
                piece, is_last = await self._workload.next_piece()
            except (RefusalError, ConnectionError) as fault:
                server.stream.abort()
                return fault
            events: list[h11.Event] = [h11.Data(piece)] if piece else []
            if not await server.send(*events, *([h11.EndOfMessage()] if is_last else [])) or is_last:
                return None

    async def _relay_response(self, server: ServerSide, request: Admitted) -> None:
        secrets = self._host.secrets
        while not isinstance(head := server.next_event(), h11.Response):
            if not isinstance(head, h11.InformationalResponse):
                await server.receive()
            elif head.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
                await self._workload.send(interim_head(head, secrets))
                unsent, unread = self._workload.http.trailing_data[0], server.http.trailing_data[0]
                await websockets.carry(self._workload.stream, server.stream, unsent, unread, secrets)
                return
            elif self._workload.http.their_http_version == b"1.1":
                await self._workload.send(interim_head(head, secrets))
        await self._relay_body(server, Response(head, request.method, secrets))

    async def _relay_body(self, server: ServerSide, response: Response) -> None:
        """All that has come is sent in one write, before waiting for more."""
        heads: list[h11.Event] = [response.head]
        ready = bytearray()

        async def flush(*last: h11.Event) -> None:
            if heads or ready or last:
                await self._workload.send(*heads, *([h11.Data(bytes(ready))] if ready else []), *last)
            heads.clear()
            ready.clear()

        while not isinstance(event := server.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Data):
                for piece in response.feed(event.data):
                    ready += piece
                    if len(ready) >= _LARGEST_WRITE:
                        await flush()
                continue
            await flush()
            try:
                await server.receive(_PAUSE_SECONDS if response.is_holding else None)
            except TimeoutError:
                ready += response.pause()
                await flush()
                await server.receive()
        ready += response.finish()
        has_chunks = self._workload.http.their_http_version == b"1.1"
        trailers = masked_headers(event.headers.raw_items(), self._host.secrets) if has_chunks else []
        await flush(h11.EndOfMessage(headers=trailers))
