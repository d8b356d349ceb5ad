"""A command's request to a container's monitor, and the answer: each a line of JSON."""

import contextlib
import json
import os
import socket
import stat
from collections.abc import Iterator, Sequence

from liteshield.compose.protocol import Message, encode, error_from, error_notice
from liteshield.errors import LiteShieldError
from liteshield.oci.state import State

_MAX_DESCRIPTORS = 5
_PATIENCE = 10.0


def ask(state: State, command: str, descriptors: Sequence[int] = (), **fields: object) -> None:
    with socket.socket(socket.AF_UNIX) as link, state.socket_address() as (address, directory):
        try:
            link.connect(address)
            socket.send_fds(link, [b"\n"], [directory, *descriptors])
            link.sendall(encode({"command": command, **fields}))
            with link.makefile("rb") as lines:
                answer = lines.readline()
        except (ConnectionError, FileNotFoundError):
            answer = b""
    if not answer.endswith(b"\n"):
        raise LiteShieldError(f"container not running: {state.name} has stopped")
    if (notice := json.loads(answer))["kind"] == "error":
        raise error_from(notice)


@contextlib.contextmanager
def answering(link: socket.socket) -> Iterator[tuple[Message, list[int]]]:
    """A request and its descriptors, which are closed afterwards. An error from the block is the answer."""
    with link, contextlib.ExitStack() as received:
        link.settimeout(_PATIENCE)
        descriptors = socket.recv_fds(link, 1, _MAX_DESCRIPTORS)[1]
        for descriptor in descriptors:
            received.callback(os.close, descriptor)
        # A workload can be given a path to this socket, but can pass no descriptor through it.
        if not descriptors or not stat.S_ISDIR(os.fstat(descriptors[0]).st_mode):
            raise ConnectionAbortedError
        with link.makefile("rb") as lines:
            request = json.loads(lines.readline())
        answer: Message = {"kind": "done"}
        try:
            yield request, descriptors[1:]
        except LiteShieldError as error:
            answer = error_notice(error)
        except Exception as error:
            # The workload goes on, whatever has become of one request.
            answer = error_notice(LiteShieldError(str(error) or repr(error)))
        link.sendall(encode(answer))
