"""The commands' side of a manager's control socket."""

import contextlib
import json
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

from liteshield.errors import LiteShieldError
from liteshield.manager import protocol
from liteshield.manager.connection import connect
from liteshield.manager.protocol import Message


class Connection:
    def __init__(self, link: socket.socket) -> None:
        self._link = link

    @classmethod
    def ask(
        cls, directory: Path, command: str, descriptors: Sequence[int] = (), **fields: object
    ) -> "Connection | None":
        """None if no manager listens in that state directory."""
        if (link := connect(directory, descriptors)) is None:
            return None
        try:
            link.sendall(protocol.encode({"version": protocol.version_of(command), "command": command, **fields}))
        except ConnectionError:
            link.close()
            return None
        return cls(link)

    def send(self, message: Message) -> None:
        with contextlib.suppress(OSError):
            self._link.sendall(protocol.encode(message))

    def notices(self) -> Iterator[Message]:
        """All until the manager closes the connection. An error among them is raised then."""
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
            raise ManagerLostError(
                "the supervisor has ended, and the workloads with it", "start them again with `compose up`"
            )

    def result(self) -> Message | None:
        """The answer, or None if the manager ended first."""
        try:
            return next((notice for notice in list(self.notices()) if notice["kind"] == "done"), None)
        except ManagerLostError:
            return None


class ManagerLostError(LiteShieldError):
    pass
