"""Traces with ptrace, which needs no privilege and loses nothing, but stops the workload twice for each syscall."""

import contextlib
import os
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from liteshield.errors import LiteShieldError
from liteshield.policy.catalogue import catalogue
from liteshield.profile.record import procfs
from liteshield.profile.record.events import Ended, Event, Joined, Spawned
from liteshield.profile.record.tracers.ptrace_capture import Capturer
from liteshield.system import tracee

_OPTIONS = 0x1F  # TRACESYSGOOD, TRACEFORK, TRACEVFORK, TRACECLONE, TRACEEXEC
_EXIT_KILL = 1 << 20
_SPAWN_EVENTS, _EXEC_EVENT, _STOP_EVENT = (1, 2, 3), 4, 128
_SYSCALL_STOP = signal.SIGTRAP | 0x80
_ALL_TASKS = 0x40000000
_CLONE_THREAD = 0x10000
_BATCH = 512
_GONE = (FileNotFoundError, ProcessLookupError)
"""What a task that was killed meanwhile causes."""


@dataclass
class _Task:
    capturer: Capturer = field(default_factory=Capturer)
    entry: tracee.Entry | None = None
    awaits_exec: bool = False


class PtraceTracer:
    name = "ptrace"

    def __init__(self) -> None:
        self._tasks: dict[int, _Task] = {}
        self._early: dict[int, int] = {}
        """The statuses of new tasks that stopped before their parent's event named them."""
        self._events: list[Event] = []
        self._statuses: dict[int, int] = {}
        self._seen: set[int] = set()
        self._lost = 0
        self._closed = False

    def follow_from_exec(self, pid: int) -> None:
        try:
            tracee.request(tracee.SEIZE, pid, _OPTIONS | _EXIT_KILL)
        except OSError as error:
            raise _refusal("the command", error) from None
        self._tasks[pid] = _Task(awaits_exec=True)
        self._events.append(Joined(pid, pid))

    def attach(self, pids: Sequence[int]) -> None:
        for pid in pids:
            try:
                self._attach_threads(pid)
            except OSError as error:
                if pid == pids[0]:
                    raise _refusal(f"process {pid}", error) from None
                self._lost += 1

    def drain(self) -> Iterator[Event]:
        for _ in range(0 if self._closed else _BATCH):
            try:
                task, status = os.waitpid(-1, os.WNOHANG | _ALL_TASKS)
            except ChildProcessError:
                break
            if not task:
                break
            with contextlib.suppress(*_GONE):
                self._handle(task, status)
            # Until the task's next stop, the observer sees the files nearly as the call left them.
            yield from self._take_events()
        yield from self._take_events()

    def reap(self) -> dict[int, int]:
        statuses, self._statuses = self._statuses, {}
        return statuses

    def syscalls(self) -> set[int]:
        return set(self._seen)

    def lost(self) -> int:
        return self._lost

    def close(self) -> None:
        """Only a stopped task can be detached. One that never stops is let go when this process ends."""
        self._closed = True
        for task in self._early:
            with contextlib.suppress(*_GONE):
                tracee.request(tracee.DETACH, task)
        for task in self._tasks:
            with contextlib.suppress(*_GONE, ChildProcessError):
                stopped, status = os.waitpid(task, os.WNOHANG | _ALL_TASKS)
                if stopped and os.WIFSTOPPED(status):
                    tracee.request(tracee.DETACH, task, _signal_to_deliver(status))

    def _take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def _attach_threads(self, pid: int) -> None:
        capturer = Capturer()
        tried: set[int] = set()
        # A thread that is not yet seized may start another.
        while fresh := set(procfs.threads(pid)) - tried:
            tried |= fresh
            for task in fresh:
                with contextlib.suppress(*_GONE):
                    if int(procfs.status(task)["TracerPid"]) != os.getpid():
                        tracee.request(tracee.SEIZE, task, _OPTIONS)
                        self._tasks[task] = _Task(capturer)
                        self._events.append(Joined(task, pid))
                        tracee.request(tracee.INTERRUPT, task)

    def _handle(self, task: int, status: int) -> None:
        if not os.WIFSTOPPED(status):
            self._end(task, status)
        elif task in self._tasks:
            self._handle_stop(task, status)
        else:
            self._early[task] = status

    def _handle_stop(self, task: int, status: int) -> None:
        event, number = status >> 16, os.WSTOPSIG(status)
        if number == _SYSCALL_STOP:
            self._handle_syscall(task)
        elif event in _SPAWN_EVENTS:
            self._handle_spawn(task)
        elif event == _EXEC_EVENT:
            self._handle_exec(task)
        elif event == _STOP_EVENT and number != signal.SIGTRAP:
            tracee.request(tracee.LISTEN, task)  # Job control stopped it, and it stays stopped.
            return
        resume = tracee.CONTINUE if self._tasks[task].awaits_exec else tracee.SYSCALL
        tracee.request(resume, task, _signal_to_deliver(status))

    def _handle_syscall(self, task: int) -> None:
        state = self._tasks[task]
        stop = tracee.syscall_stop(task)
        if isinstance(stop, tracee.Entry):
            state.entry = stop
            self._seen.add(stop.number)
        elif entry := state.entry:
            state.entry = None
            try:
                if call := state.capturer.capture(task, entry, stop):
                    self._events.append(call)
            except _GONE:
                raise
            except OSError:
                self._lost += 1  # A process that is not dumpable hides its memory.

    def _handle_spawn(self, task: int) -> None:
        child = tracee.event_message(task)
        if child in self._tasks:
            return
        flags = self._clone_flags(task)
        self._tasks[child] = _Task(self._tasks[task].capturer) if flags & _CLONE_THREAD else _Task()
        self._events.append(Spawned(task, child, flags))
        if child in self._early:
            with contextlib.suppress(*_GONE):
                self._handle_stop(child, self._early.pop(child))

    def _clone_flags(self, task: int) -> int:
        entry, known = self._tasks[task].entry, catalogue().syscalls
        if entry and entry.number == known["clone3"].number:
            with contextlib.suppress(PermissionError):
                return tracee.read_word(task, entry.arguments[0])
        return entry.arguments[0] if entry and entry.number == known["clone"].number else 0

    def _handle_exec(self, task: int) -> None:
        # A thread that executes takes over its leader's ID.
        former = tracee.event_message(task)
        if former != task and self._tasks.pop(former, None) is not None:
            self._events.append(Ended(former))
        self._tasks[task] = _Task(entry=tracee.Entry(catalogue().syscalls["execve"].number, [0] * 5))

    def _end(self, task: int, status: int) -> None:
        self._statuses[task] = status
        self._early.pop(task, None)
        if self._tasks.pop(task, None):
            self._events.append(Ended(task))
        # It may have been killed before it could name a child, which would then wait for ever.
        while self._early:
            orphan, stop = self._early.popitem()
            with contextlib.suppress(*_GONE):
                self._events.append(Joined(orphan, int(procfs.status(orphan)["Tgid"])))
                self._tasks[orphan] = _Task()
                self._handle_stop(orphan, stop)


def _signal_to_deliver(status: int) -> int:
    number = os.WSTOPSIG(status)
    return 0 if status >> 16 or number == _SYSCALL_STOP else number


def _refusal(what: str, error: OSError) -> LiteShieldError:
    hint = "it must be yours and have no other tracer, and kernel.yama.ptrace_scope must permit it; or use sudo"
    return LiteShieldError(f"cannot trace {what} with ptrace: {error.strerror}", hint)
