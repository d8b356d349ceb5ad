"""The places where work runs: one file and one column of the table for each."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol


class Platform(Protocol):
    name: str

    def describe(self) -> str:
        """States the configuration, for the report."""

    def prepare(self, command: Sequence[str], *ports: int, udp: bool = False) -> AbstractContextManager[list[str]]:
        """Yields a command line that runs `command` here once, with `ports` open on 127.0.0.1.

        Whatever can be done ahead of a start is done on entry, so that it is never timed.
        """
