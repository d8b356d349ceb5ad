"""A command's request to a container's monitor, and the answer: each a line of JSON."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator, Sequence

from liteshield.control.connection import admit, connect
from liteshield.control.protocol import Message, encode, error_from, error_notice
from liteshield.errors import LiteShieldError
from liteshield.oci.state import State

_PATIENCE = 10.0


def ask(state: State, command: str, descriptors: Sequence[int] = (), **fields: object) -> None:
    answer = b""
    if link := connect(state.path, descriptors):
        with link, link.makefile("rb") as lines, contextlib.suppress(ConnectionError):
            link.sendall(encode({"command": command, **fields}))
            answer = lines.readline()
    if not answer.endswith(b"\n"):
        raise LiteShieldError(f"container not running: {state.name} has stopped")
    if (notice := json.loads(answer))["kind"] == "error":
        raise error_from(notice)


@contextlib.contextmanager
def answering(link: socket.socket) -> Iterator[tuple[Message, list[int]]]:
    """A request and its descriptors, which are closed afterwards. An error from the block is the answer."""
    with link, contextlib.ExitStack() as received:
        link.settimeout(_PATIENCE)
        descriptors: list[int] = []
        for _ in admit(link, descriptors):
            pass  # Each step waits by itself, up to the timeout.
        for descriptor in descriptors:
            received.callback(os.close, descriptor)
        with link.makefile("rb") as lines:
            request = json.loads(lines.readline())
        answer: Message = {"kind": "done"}
        try:
            yield request, descriptors
        except LiteShieldError as error:
            answer = error_notice(error)
        except Exception as error:
            # The workload goes on, whatever has become of one request.
            answer = error_notice(LiteShieldError(str(error) or repr(error)))
        link.sendall(encode(answer))
