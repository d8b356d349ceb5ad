"""What a translation could not keep."""

import textwrap
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from liteshield.errors import Origin, printable

Effect = Literal["to do", "wider", "narrower", "skipped", "note"]
"""The result does not run until the user has acted, may permit more than the original, permits less, lacks something
that permits nothing, or does the same in another way. Notes are listed in this order."""

_SUBJECTS = "{names}"


class Note(NamedTuple):
    effect: Effect
    message: str
    origin: Origin | None

    def __str__(self) -> str:
        return f"{self.origin or 'liteshield'}: {self.effect}: {printable(self.message)}"


class Conversion(NamedTuple):
    text: str
    notes: list[Note]


class Notes:
    """Subjects that share a message are listed in one note, at the place of the first.

    They stand where the message has "{names}", or else after it.
    """

    def __init__(self) -> None:
        self._notes: dict[tuple[Effect, str], tuple[Origin | None, dict[str, None]]] = {}

    def add(self, effect: Effect, message: str, origin: Origin | None = None, subjects: Iterable[str] = ()) -> None:
        self._notes.setdefault((effect, message), (origin, {}))[1].update(dict.fromkeys(subjects))

    def listed(self) -> list[Note]:
        notes = [
            Note(effect, _sentence(message, list(subjects)), origin)
            for (effect, message), (origin, subjects) in self._notes.items()
        ]
        return sorted(notes, key=lambda note: get_args(Effect).index(note.effect))


def _sentence(message: str, subjects: list[str]) -> str:
    if not subjects:
        return message
    if _SUBJECTS not in message:
        return f"{message}: {', '.join(subjects)}"
    *others, last = subjects
    return message.replace(_SUBJECTS, f"{', '.join(others)} and {last}" if others else last, 1)


def header_of(title: str, notes: Iterable[Note]) -> list[str]:
    """The lines of the comment that opens an imported file."""
    wrapper = textwrap.TextWrapper(116, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
    entries = [title, *(f"{note.effect}: {note.message}" for note in notes)]
    return [line for entry in entries for line in wrapper.wrap(printable(entry))]
