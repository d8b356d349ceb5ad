"""The memory that a manager shares with a sandbox's trusted processes. docs/internals/managers.md describes it."""

import os
import struct
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from liteshield.system import kernel

SLOTS = 256
SLOT_SIZE = 1 << 20
MAX_RECORDS = 4096

DENIAL_KINDS = (
    "syscall",
    "read",
    "write",
    "create",
    "connect",
    "resolve",
    "request",
    "hidden",
    "refused",
    "unsupported",
)
"""In the order of native/lib/reports/event_log.c."""

# These are parts of `struct outcome`, in native/lib/service/outcome.h.
_STATUS = struct.Struct("<24xII")
_STEERING_OFFSET, _ACCEPTING_OFFSET, _COUNTS_OFFSET = 32, 44, 48
_WORD = struct.Struct("<I")
_STEERING = struct.Struct("<III")
_COUNTS = struct.Struct(f"<QQ{len(DENIAL_KINDS)}Q")
_CGROUPS_OFFSET = 4096
_CGROUPS_SIZE = 1 << 16
_REASONS = ("exit", "exit", "timeout", "oom", "violation", "error")
_LIMITS = ("memory", "cpus", "pids", "nofile", "timeout")


class Outcome(NamedTuple):
    exit: int
    reason: str
    limits: tuple[str, ...] = ()
    """Those that the workload met."""


@dataclass(frozen=True)
class Counts:
    open_connections: int = 0
    connections: int = 0
    """All that clients have made, on published TCP ports and from other workloads."""
    denials: Counter[str] = field(default_factory=Counter)
    """By the kind of their events."""

    def followed_by(self, later: "Counts") -> "Counts":
        return Counts(later.open_connections, self.connections + later.connections, self.denials + later.denials)


def split_texts(data: bytes, width: int) -> list[tuple[str, ...]]:
    """Rows of `width` texts, each of which ends with NUL."""
    texts = [text.decode(errors="surrogateescape") for text in data.split(b"\0")[:-1]]
    return [tuple(texts[start : start + width]) for start in range(0, len(texts) - width + 1, width)]


class ControlBlock:
    def __init__(self) -> None:
        self.fd = kernel.memfd_create("liteshield-control_block")
        os.ftruncate(self.fd, SLOTS * SLOT_SIZE)

    def counts(self) -> Counts:
        open_connections, connections, *denials = _COUNTS.unpack(os.pread(self.fd, _COUNTS.size, _COUNTS_OFFSET))
        return Counts(open_connections, connections, Counter(dict(zip(DENIAL_KINDS, denials, strict=True))))

    def steer_clients(self, is_withdrawn: bool, turn: int = 0, turn_count: int = 0) -> None:
        os.pwrite(self.fd, _STEERING.pack(is_withdrawn, turn, turn_count), _STEERING_OFFSET)

    def has_clients(self) -> bool:
        """In this order, because a client is counted as open before its acceptor says that it has finished."""
        (accepting,) = _WORD.unpack(os.pread(self.fd, _WORD.size, _ACCEPTING_OFFSET))
        return bool(accepting or self.counts().open_connections)

    def outcome(self, exit_code: int) -> Outcome:
        reason, limits = _STATUS.unpack(os.pread(self.fd, _STATUS.size, 0))
        met = tuple(name for bit, name in enumerate(_LIMITS) if limits >> bit & 1)
        return Outcome(exit_code, _REASONS[min(reason, len(_REASONS) - 1)], met)

    def cgroups(self, key: str) -> list[str]:
        """One path for each cgroup: its "directory", or the file by which "services" or the "guest" enter it."""
        # The second NUL is for a last path that is empty.
        data = os.pread(self.fd, _CGROUPS_SIZE, _CGROUPS_OFFSET).rstrip(b"\0") + b"\0\0"
        return [path for name, path in split_texts(data, 2) if name == key]

    def write_plan(self, slot: int, encoded: bytes) -> None:
        os.pwrite(self.fd, struct.pack("<I", len(encoded)) + encoded, slot * SLOT_SIZE)

    def close(self) -> None:
        os.close(self.fd)
