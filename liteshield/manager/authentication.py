"""Tells a user's own commands from sandboxes, on the Unix sockets through which LiteShield is controlled.

A sandbox that has such a socket in a mount connects as the user who started it, who may be root, and need not be in
any namespace of its own. So a client is admitted only on one of two facts, for both of which the kernel vouches:

- It does not run under no_new_privs. Every guest and every service does, and no process can undo that.
- It can look into the server's descriptors, and so could take whatever the server guards anyway. Linux refuses that
  from another user namespace, and from a Landlock domain. This admits clients in hardened units and containers.
"""

import contextlib
import os
import re
import socket
import struct
from typing import NamedTuple

from liteshield.errors import LiteShieldError
from liteshield.system import kernel
from liteshield.system.process import is_ready

_CREDENTIALS = struct.Struct("iII")
_NUMBER = struct.Struct("<I")
_TOKEN_SIZE = 32
_TOKEN_PREFIX = "liteshield-token-"


class _Credentials(NamedTuple):
    pid: int
    """0 for a process outside this PID namespace."""
    uid: int
    gid: int


def refusal() -> LiteShieldError:
    return LiteShieldError(
        "the request is refused, because it comes from a sandbox or from another user",
        "run the command outside any sandbox, as root or as the user who started the workloads",
    )


class Peer:
    """The process that made a connection. Its ID may have passed to another process since, so it must speak again."""

    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._credentials = _Credentials(
            *_CREDENTIALS.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        )
        self._token = os.urandom(_TOKEN_SIZE // 2).hex().encode()
        self._held = contextlib.ExitStack()
        self._pidfd: int | None = None
        self._was_silent = False
        with contextlib.suppress(OSError):
            self._pidfd = kernel.pidfd_open(self._credentials.pid)
            self._held.callback(os.close, self._pidfd)

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def prompt(self, text: bytes) -> None:
        """Sends `text`, which the client must answer. All that it has sent so far must have been read."""
        self._link.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
        self._was_silent = not is_ready(self._link.fileno(), 0)
        self._link.sendall(text)

    def challenge(self) -> None:
        """Prompts a client that answers with `meet_challenge`, by naming a descriptor whose own name is a secret."""
        descriptor = kernel.memfd_create(_TOKEN_PREFIX + self._token.decode())
        self._held.callback(os.close, descriptor)
        self.prompt(_NUMBER.pack(descriptor))

    def answers_prompt(self) -> bool:
        """Whether the client is admitted. Its answer is left to be read."""
        _, sender = _receive(self._link, 1, socket.MSG_PEEK)
        return self._is_unconfined_sender(sender)

    def answers_challenge(self) -> bool:
        """Whether the client is admitted. A token is good for one guess, so the time to compare it tells nothing."""
        answer, sender = _receive(self._link, _TOKEN_SIZE)
        return answer == self._token or self._is_unconfined_sender(sender)

    def looks_unconfined(self) -> bool:
        """Enough to refuse a client at once, but not to admit one."""
        if self._pidfd is None or self._credentials.uid not in (0, os.geteuid()):
            return False
        try:
            pid = _pid_in_proc(self._pidfd)
            status = _read(f"/proc/{pid}/status")
            # It still exists, so the file was its own.
            return _pid_in_proc(self._pidfd) == pid and b"\nNoNewPrivs:\t0\n" in status
        except OSError:
            return False

    def _is_unconfined_sender(self, sender: int) -> bool:
        """The answer was sent after the pidfd was opened, so if that process still exists, it is the sender."""
        return self._was_silent and sender == self._credentials.pid and self.looks_unconfined()


def meet_challenge(link: socket.socket, greeting: bytes) -> bool:
    """The client's side, which begins with `greeting`. False if the server hangs up in place of a challenge."""
    link.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
    link.sendall(greeting)
    challenge, server = _receive(link, _NUMBER.size)
    if len(challenge) < _NUMBER.size:
        return False
    # Only ever in the process that asks, so that a false server cannot have the real one's challenge met.
    try:
        target = os.readlink(f"/proc/{server}/fd/{_NUMBER.unpack(challenge)[0]}")
    except OSError:
        target = ""
    token = re.match(f"/memfd:{_TOKEN_PREFIX}([0-9a-f]{{{_TOKEN_SIZE}}})", target)
    link.sendall(token[1].encode() if token else bytes(_TOKEN_SIZE))
    return True


def is_seccomp_listener(descriptor: int) -> bool:
    """For a container runtime, which may be gone before it is heard. No sandbox's filter lets a guest make one."""
    return os.readlink(f"/proc/self/fd/{descriptor}") == "anon_inode:seccomp notify"


def _receive(link: socket.socket, size: int, flags: int = 0) -> tuple[bytes, int]:
    """The bytes and their sender's ID. There is no room for descriptors, so the kernel drops any."""
    data, extras, _, _ = link.recvmsg(size, socket.CMSG_LEN(_CREDENTIALS.size), flags)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, False)
    senders = (_CREDENTIALS.unpack(extra)[0] for _, kind, extra in extras if kind == socket.SCM_CREDENTIALS)
    return data, next(senders, 0)


def _pid_in_proc(pidfd: int) -> int:
    """As /proc numbers it, which may be for another PID namespace than this process's. It is -1 once it has gone."""
    return int(_read(f"/proc/self/fdinfo/{pidfd}").partition(b"\nPid:")[2].split()[0])


def _read(path: str) -> bytes:
    """Not through `Path`, which interns each name. A new process ID for every command would grow that table."""
    with open(path, "rb") as file:
        return file.read()
