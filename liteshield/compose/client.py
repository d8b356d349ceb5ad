"""The commands' side of the supervisor's socket."""

import contextlib
import json
import socket
from collections.abc import Iterator, Sequence

from liteshield.compose.state import State
from liteshield.control import protocol
from liteshield.control.connection import connect
from liteshield.control.protocol import Message
from liteshield.errors import LiteShieldError


class Connection:
    def __init__(self, link: socket.socket) -> None:
        self._link = link

    @classmethod
    def ask(cls, state: State, command: str, descriptors: Sequence[int] = (), **fields: object) -> "Connection | None":
        """None if the composition is not up."""
        if not state.check() or (link := connect(state.path, descriptors)) is None:
            return None
        try:
            link.sendall(protocol.encode({"version": protocol.VERSION, "command": command, **fields}))
        except ConnectionError:
            link.close()
            return None
        return cls(link)

    def send(self, message: Message) -> None:
        with contextlib.suppress(OSError):
            self._link.sendall(protocol.encode(message))

    def notices(self) -> Iterator[Message]:
        """All until the supervisor closes the connection. An error among them is raised then."""
        failure = None
        is_concluded = False
        with self._link, self._link.makefile("rb") as lines, contextlib.suppress(ConnectionResetError):
            for line in lines:
                if not line.endswith(b"\n"):
                    break
                notice = json.loads(line)
                is_concluded |= notice["kind"] in ("done", "down")
                if notice["kind"] == "error":
                    failure = protocol.error_from(notice)
                else:
                    yield notice
        if failure:
            raise failure
        if not is_concluded:
            raise SupervisorLostError(
                "the supervisor has ended, and the workloads with it", "start them again with `compose up`"
            )

    def result(self) -> Message | None:
        """The answer, or None if the composition went down first."""
        try:
            return next((notice for notice in list(self.notices()) if notice["kind"] == "done"), None)
        except SupervisorLostError:
            return None


class SupervisorLostError(LiteShieldError):
    pass
