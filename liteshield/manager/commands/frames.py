"""The frames of runtime/commands/frames.h. The other side is the guest, so whatever arrives may be forged."""

import enum
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from liteshield.errors import LiteShieldError, quoted

HEADER = struct.Struct("<IHHIi")
"""The size of what follows, the kind, the stream, the command and a value."""
WINDOW_SIZE = struct.Struct("<4H")
LARGEST_FRAME = 192 << 10
LARGEST_PIECE = 64 << 10
FIRST_CREDIT = 256 << 10
LARGEST_PIPE = 256 << 10
"""So much of each output can come without credit, once the command has ended."""

_START = struct.Struct("<4BII4H")

Word = str | bytes
"""Text is taken as UTF-8, with surrogates for other bytes."""


class Kind(enum.IntEnum):
    START, INPUT, CREDIT, CLOSE, SIGNAL, RESIZE = range(6)
    READY, STARTED, TOOK_INPUT, WANTS_INPUT, OUTPUT, ENDED = range(6, 12)


class Output(enum.IntEnum):
    STANDARD, ERROR, TERMINAL = range(3)


class Reach(enum.IntEnum):
    PROCESS, GROUP, ALL = range(3)


class Task(enum.IntEnum):
    PROGRAM, PACK, UNPACK = range(3)


class To(enum.IntEnum):
    """What a standard stream is connected to. Only standard error can go to the output."""

    PIPE, TERMINAL, OUTPUT = range(3)


@dataclass(frozen=True)
class Request:
    words: Sequence[Word]
    variables: Mapping[str, str | None] = field(default_factory=dict)
    """They are added to the workload's. None leaves one out."""
    directory: Word = ""
    """It starts at the workload's `workdir`."""
    task: Task = Task.PROGRAM
    connections: tuple[To, To, To] = (To.PIPE, To.PIPE, To.PIPE)
    size: tuple[int, int] = (24, 80)
    """The terminal's rows and columns."""

    @property
    def outputs(self) -> set[Output]:
        pairs = zip((Output.STANDARD, Output.ERROR), self.connections[1:], strict=True)
        piped = {output for output, connection in pairs if connection is To.PIPE}
        return piped | ({Output.TERMINAL} if To.TERMINAL in self.connections else set())


def encode_start(request: Request) -> bytes:
    if not request.words:
        raise LiteShieldError("there is no command to run", "give one after --")
    for name in request.variables:
        if not name or "=" in name:
            raise LiteShieldError(
                f"{quoted(name)} is not the name of a variable", 'write NAME=VALUE, with no "=" in NAME'
            )
    variables = [name if value is None else f"{name}={value}" for name, value in request.variables.items()]
    texts = [_as_bytes(text) for text in (request.directory, *request.words, *variables)]
    if any(b"\0" in text for text in texts):
        raise LiteShieldError("the command, its directory or a variable holds a NUL byte", "pass such data as input")
    header = _START.pack(request.task, *request.connections, len(request.words), len(variables), *request.size, 0, 0)
    payload = header + b"\0".join(texts) + b"\0"
    if len(payload) > LARGEST_FRAME:
        message = f"the command and its variables take over {LARGEST_FRAME >> 10} KiB"
        raise LiteShieldError(message, "pass long text as input, or in a file")
    return payload


def _as_bytes(text: Word) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
