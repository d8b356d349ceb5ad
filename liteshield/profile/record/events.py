"""What a tracer reports. A task is a thread, named by any number that no other living task has."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol


class Joined(NamedTuple):
    """A task of the process `pid` came under the tracer other than by being spawned."""

    task: int
    pid: int


class Spawned(NamedTuple):
    task: int
    child: int
    clone_flags: int


class Ended(NamedTuple):
    task: int


class Call(NamedTuple):
    """A call that returned. `first` and `second` are the memory that its `Capture` asks for."""

    task: int
    number: int
    arguments: Sequence[int]
    result: int
    first: bytes = b""
    second: bytes = b""


Event = Joined | Spawned | Ended | Call


class Tracer(Protocol):
    name: str

    def follow_from_exec(self, pid: int) -> None:
        """Traces a child of this process, from the return of its next `execve`."""

    def attach(self, pids: Sequence[int]) -> None:
        """Traces running processes, of which the first must still exist."""

    def drain(self) -> Iterator[Event]:
        """Yields a bounded batch of the events that wait, in order. It yields none only if none wait."""

    def reap(self) -> dict[int, int]:
        """The wait statuses, by PID, of the processes that ended since the last call."""

    def syscalls(self) -> set[int]:
        """The number of every syscall made so far. One that has not returned may be missing."""

    def lost(self) -> int:
        """How many events could not be reported."""

    def close(self) -> None:
        """Lets go of the workload."""
