"""The memory that a manager shares with a sandbox's trusted processes. docs/managing.md describes it."""

import os
import struct
from typing import NamedTuple

from liteshield.system import kernel

SLOTS = 256
SLOT_SIZE = 1 << 20
MAX_RECORDS = 4096

_STATUS = struct.Struct("<16xQII")
_CGROUPS_OFFSET = 4096
_CGROUPS_SIZE = 1 << 16
_REASONS = ("exit", "exit", "timeout", "oom", "violation", "error")
_LIMITS = ("memory", "cpus", "pids", "nofile", "timeout")


class Outcome(NamedTuple):
    exit: int
    reason: str
    limits: tuple[str, ...] = ()
    """Those that the workload met."""


def split_texts(data: bytes, width: int) -> list[tuple[str, ...]]:
    """Rows of `width` texts, each of which ends with NUL."""
    texts = [text.decode(errors="surrogateescape") for text in data.split(b"\0")[:-1]]
    return [tuple(texts[start : start + width]) for start in range(0, len(texts) - width + 1, width)]


class ControlBlock:
    def __init__(self) -> None:
        self.fd = kernel.memfd_create("liteshield-control_block")
        os.ftruncate(self.fd, SLOTS * SLOT_SIZE)

    def denials(self) -> int:
        return int(_STATUS.unpack(os.pread(self.fd, _STATUS.size, 0))[0])

    def outcome(self, exit_code: int) -> Outcome:
        _, reason, limits = _STATUS.unpack(os.pread(self.fd, _STATUS.size, 0))
        met = tuple(name for bit, name in enumerate(_LIMITS) if limits >> bit & 1)
        return Outcome(exit_code, _REASONS[min(reason, len(_REASONS) - 1)], met)

    def cgroups(self, key: str) -> list[str]:
        """One path for each cgroup: its "directory", or the file by which "services" or the "guest" enter it."""
        data = os.pread(self.fd, _CGROUPS_SIZE, _CGROUPS_OFFSET).rstrip(b"\0") + b"\0"
        return [path for name, path in split_texts(data, 2) if name == key]

    def write_plan(self, slot: int, encoded: bytes) -> None:
        os.pwrite(self.fd, struct.pack("<I", len(encoded)) + encoded, slot * SLOT_SIZE)

    def close(self) -> None:
        os.close(self.fd)
