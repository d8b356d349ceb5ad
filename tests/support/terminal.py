"""Runs a command as the foreground job of a real pseudo-terminal."""

import fcntl
import os
import signal
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.runner import Runner, Running, Word, read_until

ROWS, COLUMNS = 31, 97


@dataclass(frozen=True)
class Terminal:
    master: int
    job: Running

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def read_until(self, marker: str) -> str:
        return read_until(self.master, marker)


@contextmanager
def on_terminal(runner: Runner, *command: Word) -> Iterator[Terminal]:
    master, slave = os.openpty()
    try:
        termios.tcsetwinsize(master, (ROWS, COLUMNS))
        with runner.start(*command, stdin=slave, stdout=slave, stderr=slave, preexec_fn=_take_terminal) as job:
            yield Terminal(master, job)
    finally:
        os.close(master)
        os.close(slave)


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # A test run that was started in the background inherits SIGINT ignored.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
