"""What the soak asks of each thing that it keeps under load."""

from abc import ABC, abstractmethod
from collections import Counter

from tests.support.process_tree import Process

ROUNDS_BETWEEN_CHORES = 4

Parts = dict[str, list[Process]]


class Subject(ABC):
    pid: int
    """Of the process from which all its others descend."""
    load: Counter[str]
    """What it has been through, for the report."""

    @abstractmethod
    def serve_a_round(self, number: int) -> None:
        """Checks every answer."""

    @abstractmethod
    def parts(self) -> Parts:
        """Its processes, in groups that are measured apart."""

    @abstractmethod
    def end(self) -> None:
        """Checks that it ends in good order."""
