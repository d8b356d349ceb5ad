"""What a translation could not keep."""

import textwrap
from collections.abc import Iterable
from typing import Literal, NamedTuple

from liteshield.errors import Origin, printable

Effect = Literal["wider", "narrower", "skipped"]
"""The result may permit more than the original, permits less, or lacks something that permits nothing."""

_ORDER = ("wider", "narrower", "skipped")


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
    """Subjects that share a message are listed in one note, at the place of the first."""

    def __init__(self) -> None:
        self._notes: dict[tuple[Effect, str], tuple[Origin | None, dict[str, None]]] = {}

    def add(self, effect: Effect, message: str, origin: Origin | None = None, subjects: Iterable[str] = ()) -> None:
        self._notes.setdefault((effect, message), (origin, {}))[1].update(dict.fromkeys(subjects))

    def listed(self) -> list[Note]:
        notes = [
            Note(effect, f"{message}: {', '.join(subjects)}" if subjects else message, origin)
            for (effect, message), (origin, subjects) in self._notes.items()
        ]
        return sorted(notes, key=lambda note: _ORDER.index(note.effect))


def header_of(title: str, notes: Iterable[Note]) -> list[str]:
    """The lines of the comment that opens an imported file."""
    wrapper = textwrap.TextWrapper(116, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
    entries = [title, *(f"{note.effect}: {note.message}" for note in notes)]
    return [line for entry in entries for line in wrapper.wrap(printable(entry))]
