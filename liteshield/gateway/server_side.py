"""The gateway's own connection to a host. It serves one connection of the workload's, so no two ever share one."""

import asyncio
import os
import ssl
from typing import Self

import h11

from liteshield.gateway.dialling import dial
from liteshield.gateway.responses import BadResponseError
from liteshield.gateway.settings import Host
from liteshield.gateway.streams import Stream

_CONNECT_SECONDS = 30
_LONGEST_HEAD = 256 * 1024


class ServerSide:
    """Whatever goes wrong is raised as a `BadResponseError`."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.http = h11.Connection(h11.CLIENT, max_incomplete_event_size=_LONGEST_HEAD)
        self.was_kept = False
        """It has served an earlier request, and has said nothing since."""

    @classmethod
    async def connect(cls, host: Host, context: ssl.SSLContext | None) -> Self:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                connection = await dial(host.name, host.port)
                _, stream = await asyncio.get_running_loop().create_connection(
                    Stream, sock=connection, ssl=context, server_hostname=host.name if context else None
                )
        except OSError as error:
            raise BadResponseError(_why_not_connected(error)) from None
        return cls(stream)

    def start_next_request(self) -> bool:
        """False if the connection cannot take one. Bytes that nobody has asked for must not pass for its response."""
        is_done = self.http.our_state is h11.DONE and self.http.their_state is h11.DONE
        self.was_kept = is_done and self.stream.is_quiet and not self.http.trailing_data[0]
        if self.was_kept:
            self.http.start_next_cycle()
        return self.was_kept

    async def send(self, *events: h11.Event) -> bool:
        """False if the server takes no more. It may have answered all the same."""
        try:
            await self.stream.write(b"".join(self.http.send(event) or b"" for event in events))
        except ConnectionError:
            return False
        return True

    def next_event(self) -> object:
        try:
            return self.http.next_event()
        except h11.RemoteProtocolError:
            has_ended = self.http.trailing_data[1]
            raise BadResponseError(
                "it has closed the connection" if has_ended else "its response is malformed"
            ) from None

    async def receive(self, patience: float | None = None) -> None:
        """Raises `TimeoutError` too."""
        try:
            data = await self.stream.read(patience)
        except ConnectionError:
            raise BadResponseError("it has reset the connection") from None
        self.was_kept = self.was_kept and not data
        self.http.receive_data(data)


def _why_not_connected(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); the rule's `ca` can name who vouches for it"
    if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
        return "it does not speak TLS; for plain HTTP, give its rule `tls: false`"
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake has failed ({error.reason})"
    if isinstance(error, TimeoutError):
        return "connecting has taken too long"
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return f"it cannot be reached ({cause or 'no address has answered'})"
