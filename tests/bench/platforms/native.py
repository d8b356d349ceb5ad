"""The baseline: no sandbox."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class Native:
    name = "native"

    def describe(self) -> str:
        return "no sandbox"

    @contextmanager
    def prepare(self, command: Sequence[str], *ports: int, udp: bool = False) -> Iterator[list[str]]:
        yield list(command)
