"""Traces with eBPF. The workload never waits for this process, which reads a ring of fixed size.

It needs no kernel headers, kprobes or tracefs. Under a flood of file events the ring overflows, which a warning and the
policy then say. When it attaches to a running process, it misses the existing descendants that are in another PID
namespace.
"""

import contextlib
import os
import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path

from liteshield.profile.record import captures, procfs
from liteshield.profile.record.events import Call, Ended, Event, Joined, Spawned
from liteshield.profile.record.tracers.bcc_loader import load_program
from liteshield.system import libc

_SOURCE = Path(__file__).with_name("probe.bpf.c")
_HEADER = struct.Struct("=Q5QqHHI")
_SYSCALL_LIMIT = 512
_BATCH = 2048


class _Type(IntEnum):
    CALL = 0
    JOINED = 1
    SPAWNED = 2
    ENDED = 3


_CONSTANTS = {
    **{f"KIND_{kind.name}": kind.value for kind in captures.Kind},
    **{f"EVENT_{kind.name}": kind.value for kind in _Type},
    "NO_ARGUMENT": captures.NO_ARGUMENT,
    "NAME_SERVER_PORT": captures.NAME_SERVER_PORT,
    "PATH_SIZE": captures.PATH_SIZE,
    "ADDRESS_SIZE": captures.ADDRESS_SIZE,
    "F_DUPFD": captures.F_DUPFD,
    "F_DUPFD_CLOEXEC": captures.F_DUPFD_CLOEXEC,
    "SYSCALL_LIMIT": _SYSCALL_LIMIT,
    "MOST_TASKS": 32768,
    "RING_PAGES": 4096,
}


class BccTracer:
    name = "bcc"

    def __init__(self, neighbour: int) -> None:
        """`neighbour` is a process in the workload's PID namespace."""
        self._namespace = os.stat(f"/proc/{neighbour}/ns/pid")
        # The kernel compares its own encoding of a device number.
        device = os.major(self._namespace.st_dev) << 20 | os.minor(self._namespace.st_dev)
        namespace = {"NAMESPACE_DEVICE": device, "NAMESPACE_INODE": self._namespace.st_ino}
        self._program = load_program(_SOURCE, _CONSTANTS | namespace)
        self._rules = self._program["rules"]
        for number, capture in captures.captures().items():
            self._rules[number] = self._rules.Leaf(0, *capture)
        self._messages: list[bytes] = []
        self._unreachable = 0
        self._program["events"].open_ring_buffer(self._take)

    def follow_from_exec(self, pid: int) -> None:
        self._seed(pid, awaits_exec=True)

    def attach(self, pids: Sequence[int]) -> None:
        for pid in pids:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                self._seed(pid, awaits_exec=False)

    def drain(self) -> Iterator[Event]:
        self._program.ring_buffer_consume()
        messages, self._messages = self._messages, []
        return map(_decode, messages)

    def reap(self) -> dict[int, int]:
        statuses = {}
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                statuses[ended[0]] = ended[1]
        return statuses

    def syscalls(self) -> set[int]:
        return {number for number in range(_SYSCALL_LIMIT) if self._rules[number].seen}

    def lost(self) -> int:
        return int(self._program["losses"][0].value) + self._unreachable

    def close(self) -> None:
        """The ring and the maps stay readable."""
        for tracepoint in list(self._program.raw_tracepoint_fds):
            self._program.detach_raw_tracepoint(tracepoint)

    def _seed(self, pid: int, awaits_exec: bool) -> None:
        if not os.path.samestat(os.stat(f"/proc/{pid}/ns/pid"), self._namespace):
            self._unreachable += 1
            return
        seeds = self._program["seeds"]
        seeds[seeds.Key(int(procfs.status(pid)["NStgid"].split()[-1]))] = seeds.Leaf(pid, awaits_exec)

    def _take(self, _context: object, data: int, size: int) -> int:
        self._messages.append(libc.bytes_at(data, size))
        return -1 if len(self._messages) >= _BATCH else 0


def _decode(message: bytes) -> Event:
    task, *arguments, result, kind, number, first_size = _HEADER.unpack_from(message)
    if kind == _Type.CALL:
        middle = _HEADER.size + first_size
        return Call(task, number, arguments, result, message[_HEADER.size : middle], message[middle:])
    if kind == _Type.SPAWNED:
        return Spawned(task, arguments[0], arguments[1])
    return Joined(task, arguments[0]) if kind == _Type.JOINED else Ended(task)
