"""The one error type, and the origins that errors and denials point to."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple


class Origin(NamedTuple):
    """Where something was said: a place in a policy file, or a flag, which has no line.

    Users choose the names of their files, so nothing may be decided from `label` or from the origin as text.
    """

    file: str
    """The path that opens the file from the current directory."""
    label: str
    """The file's name relative to the first policy, which stays the same when both are moved."""
    line: int = 0
    column: int = 0
    preset: str | None = None
    """The name of the preset, if the file is one that LiteShield ships."""
    is_flag: bool = False

    @classmethod
    def named(cls, name: str) -> "Origin":
        return cls(name, name)

    @classmethod
    def of_flag(cls, flag: str) -> "Origin":
        return cls(flag, flag, is_flag=True)

    @classmethod
    def of_preset(cls, name: str, file: str) -> "Origin":
        return cls(file, f"preset {name}", preset=name)

    def at(self, line: int, column: int) -> "Origin":
        return Origin(self.file, self.label, line, column, self.preset, self.is_flag)

    def __str__(self) -> str:
        return printable(f"{self.label}:{self.line}" if self.line else self.label)


class LiteShieldError(Exception):
    """A failure that the user can act on. `further` holds the other errors found in the same file."""

    def __init__(
        self, message: str, hint: str = "", origin: Origin | None = None, further: Sequence["LiteShieldError"] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.origin = origin
        self.further = tuple(further)

    @staticmethod
    def together(errors: Sequence["LiteShieldError"]) -> "LiteShieldError":
        """The first, with the others as its `further`."""
        return LiteShieldError(errors[0].message, errors[0].hint, errors[0].origin, errors[1:])

    def __str__(self) -> str:
        return self.as_text("error")

    def as_text(self, level: str) -> str:
        """The lines for a terminal, under a label such as "warning"."""
        if self.origin and self.origin.line:
            lines = [f"{self._prefix()}{level}: {self.message}"]
        else:
            lines = [f"liteshield: {level}: {self._prefix()}{self.message}"]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join([*map(printable, lines), *(each.as_text(level) for each in self.further)])

    def as_line(self) -> str:
        """The same on one line and without a label, for a log."""
        own = f"{self._prefix()}{self.message}" + (f"; hint: {self.hint}" if self.hint else "")
        return "; ".join([printable(own), *(each.as_line() for each in self.further)])

    def _prefix(self) -> str:
        if self.origin is None:
            return ""
        if self.origin.line:
            return f"{self.origin.file}:{self.origin.line}:{self.origin.column}: "
        return f"{self.origin.file}: "


@contextmanager
def failing_as(what: str, hint: str = "", origin: Origin | None = None) -> Iterator[None]:
    """Turns an `OSError` into a `LiteShieldError` that says `what`, and then the system's reason."""
    try:
        yield
    except OSError as error:
        raise LiteShieldError(f"{what}: {error.strerror or error}", hint, origin) from error


def printable(text: str) -> str:
    """`text` with whatever a terminal would obey, or not show, written as an escape."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text)


def quoted(text: str) -> str:
    """A user's value for a message, cut short if it would bury the rest."""
    return f'"{text}"' if len(text) <= 100 else f'"{text[:100]}..."'


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A hint naming the choice that `word` was probably meant to be, or "" if none is close."""
    import difflib

    matches = difflib.get_close_matches(word[:100].strip().lower(), list(choices), n=1, cutoff=0.7)
    return f'did you mean "{matches[0]}"?' if matches else ""
