"""The socket in a state directory, and how a connection to it opens.

The client greets, the server challenges it, the client answers, and the server admits it or sends an error notice.
Only then does the client send a byte with its descriptors, and its request.
"""

import contextlib
import json
import os
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

from liteshield.errors import LiteShieldError
from liteshield.manager.authentication import Peer, meet_challenge, refusal
from liteshield.manager.protocol import encode, error_from, error_notice
from liteshield.system import folders, sockets

SOCKET = "control"

_GREETING, _ADMITTED = b"?", b"y"
_MOST_DESCRIPTORS = 4
_LONGEST_REFUSAL = 4096


def listen(directory: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    # A socket's address holds only 107 bytes.
    with folders.opened(directory, os.O_PATH) as folder:
        sockets.bind_privately(listener, f"/proc/self/fd/{folder}/{SOCKET}")
    listener.listen(socket.SOMAXCONN)
    return listener


def admit(link: socket.socket, descriptors: list[int]) -> Iterator[None]:
    """The server's side, which yields whenever `link` must be readable for it to go on.

    It adds the client's descriptors to `descriptors`. A client that is refused is told why, and that is an `OSError`.
    """
    yield
    if link.recv(1) != _GREETING:
        _refuse(link, LiteShieldError("a later version of LiteShield started these workloads", "use that version"))
    with Peer(link) as peer:
        peer.challenge()
        yield
        if not peer.answers_challenge():
            _refuse(link, refusal())
    link.sendall(_ADMITTED)
    yield
    descriptors += socket.recv_fds(link, 1, _MOST_DESCRIPTORS)[1]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)


def _refuse(link: socket.socket, error: LiteShieldError) -> None:
    link.sendall(encode(error_notice(error)))
    raise ConnectionRefusedError


def connect(directory: Path, descriptors: Sequence[int]) -> socket.socket | None:
    """A connection that is ready for a request, or None if nothing listens. Raises `LiteShieldError` if refused."""
    with contextlib.suppress(FileNotFoundError, ConnectionError):
        with socket.socket(socket.AF_UNIX) as link:
            sockets.connect(link, os.path.join(directory, SOCKET))
            if meet_challenge(link, _GREETING):
                _await_admission(link)
                socket.send_fds(link, [b"\n"], descriptors)
                return link.dup()
        # The first release hangs up on a greeting, and wants the directory before the other descriptors.
        with socket.socket(socket.AF_UNIX) as link, folders.opened(directory, os.O_PATH) as opened:
            sockets.connect(link, os.path.join(directory, SOCKET))
            socket.send_fds(link, [b"\n"], [opened, *descriptors])
            return link.dup()
    return None


def _await_admission(link: socket.socket) -> None:
    verdict = link.recv(_LONGEST_REFUSAL)
    if not verdict:
        raise ConnectionResetError
    if verdict != _ADMITTED:
        raise error_from(json.loads(verdict))
