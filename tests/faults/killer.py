"""Runs `liteshield` commands, and kills one of their processes at a point that a seed chooses.

Most of a command's time goes into Python's imports, where a kill shows nothing. So the commands are forks of
programs/preloaded.py, which has done those, and the point is one of the steps that it counts. Half of the kills come
right before that step, and the others up to 30 ms after it. The victim is the process that takes the step, or any other
in the test's cgroups.
"""

import json
import mmap
import os
import random
import signal
import socket
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from liteshield.system.process import is_ready
from tests.support.cgroups import Cgroups
from tests.support.runner import TIMEOUT, Result, Runner, Word

COMMAND = "the command"
"""The victim's name, if it is the process that the user started."""
_TAKEN, _CHOSEN, _WAITER = range(3)
_LONGEST_DELAY = 0.03


class Command:
    def __init__(self, server: socket.socket, words: list[str]) -> None:
        self._server, self._words = server, words
        self._outputs = [os.memfd_create(name) for name in ("stdout", "stderr")]
        socket.send_fds(server, [json.dumps(words).encode()], self._outputs)
        self.pid = int(server.recv(64))
        self._end = os.pidfd_open(self.pid)

    def has_ended(self, seconds: float = 0) -> bool:
        return bool(is_ready(self._end, seconds))

    def printed(self, stream: int = 0) -> str:
        return os.pread(self._outputs[stream], 1 << 20, 0).decode()

    def finish(self) -> Result:
        assert self.has_ended(TIMEOUT), f"{self._words} hangs: {self.printed(1)}"
        self._server.send(b"%d" % self.pid)
        code = int(self._server.recv(64))
        result = Result(code if code >= 0 else 128 - code, self.printed(), self.printed(1))
        for descriptor in (self._end, *self._outputs):
            os.close(descriptor)
        assert "Traceback" not in result.stderr, result.stderr
        return result


@dataclass(frozen=True)
class Killer:
    server: socket.socket
    tripwire: memoryview
    cgroups: Cgroups
    chance: random.Random
    steps: dict[str, int]
    """How many each operation has taken when it was last left alone."""
    kills: Counter[tuple[str, str]]
    """By operation and victim. Only a signal that has reached a process counts."""
    prefix: tuple[Word, ...] = ()

    def with_prefix(self, *words: Word) -> Self:
        return replace(self, prefix=(*self.prefix, *words))

    def start(self, *words: Word) -> Command:
        return Command(self.server, [str(word) for word in (*self.prefix, *words)])

    def run(self, *words: Word) -> Result:
        return self.start(*words).finish()

    def interrupt(self, operation: str, *words: Word) -> tuple[Result, str | None]:
        """Also returns the victim's name. There is none the first time, or if the command ends before its step."""
        self.tripwire[_TAKEN] = 0
        self.tripwire[_CHOSEN] = self.chance.randint(1, self.steps[operation]) if operation in self.steps else 0
        command, victim = self.start(*words), None
        _await(lambda: self.tripwire[_WAITER] or command.has_ended())
        self.tripwire[_CHOSEN] = 0
        if waiter := self.tripwire[_WAITER]:
            if self.chance.random() < 0.5:
                self.tripwire[_WAITER] = 0
                time.sleep(_LONGEST_DELAY * self.chance.random() ** 2)
            victim = self._kill(operation, command, waiter if self.chance.random() < 0.5 else None)
            self.tripwire[_WAITER] = 0
        else:
            self.steps[operation] = self.tripwire[_TAKEN]
        return command.finish(), victim

    def interrupt_at_work(self, operation: str, *words: Word) -> tuple[Result, str | None]:
        """As the last, but soon after the command's first output."""
        command = self.start(*words)
        _await(lambda: command.printed() or command.has_ended())
        time.sleep(_LONGEST_DELAY * self.chance.random() ** 2)
        victim = self._kill(operation, command, None)
        return command.finish(), victim

    def processes(self, command: Command | None = None) -> dict[str, list[int]]:
        found = defaultdict(list)
        for pid in self.cgroups.processes():
            with suppress(FileNotFoundError, ProcessLookupError):
                name = Path(f"/proc/{pid}/comm").read_text().strip()
                found[COMMAND if command and pid == command.pid else name].append(pid)
        return found

    def report(self) -> None:
        for operation in sorted({operation for operation, _ in self.kills}):
            victims = {victim: count for (each, victim), count in self.kills.most_common() if each == operation}
            print(f"\n{sum(victims.values())} kills during {operation}: {victims}")

    def _kill(self, operation: str, command: Command, preferred: int | None) -> str | None:
        if not (processes := self.processes(command)):
            return None
        name = self.chance.choice(sorted(processes))
        named = ((name, pid) for name, pids in processes.items() for pid in pids if pid == preferred)
        name, pid = next(named, (name, self.chance.choice(processes[name])))
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            return None
        self.kills[operation, name] += 1
        print(f"{operation}: killed {name} at step {self.tripwire[_TAKEN]}", file=sys.stderr)
        return name


def _await(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)


@contextmanager
def preloaded(program: Runner, cgroups: Cgroups) -> Iterator[Killer]:
    """What a failed test leaves running in `cgroups` is killed at the end."""
    with ExitStack() as held:
        ours, theirs = map(held.enter_context, socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        ours.settimeout(TIMEOUT)
        memory = os.memfd_create("tripwire")
        held.callback(os.close, memory)
        os.ftruncate(memory, mmap.PAGESIZE)
        passed = (theirs.fileno(), memory, *cgroups.entrances)
        held.enter_context(program.start(*passed, pass_fds=passed, stdin=held.enter_context(open(os.devnull))))
        theirs.close()
        seed = int(os.environ.get("LITESHIELD_KILL_SEED", "1"))
        killer = Killer(ours, memoryview(mmap.mmap(memory, 0)).cast("q"), cgroups, random.Random(seed), {}, Counter())
        try:
            yield killer
        finally:
            killer.report()
            for pid in cgroups.processes():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
