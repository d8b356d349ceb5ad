"""The exchange that replaces a running sandbox's plan. fs holds every request back from its answer to the commit."""

import socket
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from liteshield import resources
from liteshield.manager.control_block import split_texts

PATIENCE = 10.0

_PREPARE, _COMMIT, _AGREED, _REFUSED = b"p", b"c", b"y", b"n"
_ANSWER_SIZE = 1 << 16
_EXIT_BUSY = 3


class RestartNeeded(Exception):  # noqa: N818
    """The plan cannot apply to the running sandbox, for the reason given."""


class Step(NamedTuple):
    """What the kernel has to do in fs's mount namespace: "read-only" or "mask"."""

    kind: str
    path: str
    place: str
    """Where a hidden path leads."""
    staged: str
    """Its path in fs's root, or empty if there is nothing to do there."""


def exchange(fs: socket.socket, others: Sequence[socket.socket], namespace: int) -> list[Step]:
    """Raises `RestartNeeded` with nothing changed. After an `OSError` the sandbox is in between, and must end."""
    answer = _ask(fs, _PREPARE)
    if answer.startswith(_REFUSED):
        raise RestartNeeded(answer[1:].decode(errors="replace"))
    steps = [Step(*row) for row in split_texts(answer[1:], len(Step._fields))]
    if busy := _restrict([step for step in steps if step.staged], namespace):
        fs.send(_REFUSED)
        raise RestartNeeded(f"the workload has a file in {busy.path} open or mapped for writing")
    for service in (*others, fs):
        _ask(service, _COMMIT)
    return steps


def _ask(service: socket.socket, word: bytes) -> bytes:
    service.settimeout(PATIENCE)
    service.send(word, socket.MSG_NOSIGNAL)
    if not (answer := service.recv(_ANSWER_SIZE)).startswith((_AGREED, _REFUSED)):
        raise OSError("a service has ended")
    return answer


def _restrict(steps: Sequence[Step], namespace: int) -> Step | None:
    """Returns the step that the kernel refused."""
    if not steps:
        return None
    words = (word.encode(errors="surrogateescape") for step in steps for word in (step.kind, step.staged))
    try:
        result = subprocess.run(
            [resources.native("launcher"), "--restrict", str(namespace), *words],
            pass_fds=(namespace,),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise OSError("changing the mounts took too long") from error
    if result.returncode == _EXIT_BUSY:
        return next(step for step in steps if step.staged == result.stdout.decode())
    if result.returncode:
        raise OSError(result.stderr.decode(errors="replace").partition("\n")[0].removeprefix("liteshield: error: "))
    return None
