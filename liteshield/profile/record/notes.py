"""Warnings for the person who reviews a recording."""

from collections.abc import Iterator
from typing import NamedTuple

_MOST_OF_A_KIND = 10


class Note(NamedTuple):
    message: str
    hint: str


class Notes:
    """Keeps each warning once, and only the first few of those that share a hint."""

    def __init__(self) -> None:
        self._messages: dict[str, dict[str, None]] = {}
        self.lasting: list[str] = []
        """Those that the policy's opening comment repeats."""
        self.remarks: list[tuple[str, str]] = []

    def remark(self, message: str, hint: str = "") -> None:
        """For what is worth knowing, and most often needs no action."""
        self.remarks.append((message, hint))

    def add_lasting(self, message: str, hint: str) -> None:
        """For what whoever runs the policy has to know."""
        self.add(message, hint)
        if message in self._messages[hint]:
            self.lasting.append(message)

    def add(self, message: str, hint: str = "") -> None:
        messages = self._messages.setdefault(hint, {})
        if len(messages) < _MOST_OF_A_KIND or not hint:
            messages[message] = None
        elif message not in messages:
            messages["more warnings like the last are not shown"] = None

    def __iter__(self) -> Iterator[Note]:
        for hint, messages in self._messages.items():
            for position, message in enumerate(messages, 1):
                yield Note(message, hint if position == len(messages) else "")
