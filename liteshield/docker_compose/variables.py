"""Fills in `${VAR}` and its relatives, from the caller's variables and a project's `.env`."""

import functools
import re
from collections.abc import Mapping

from liteshield.docker_compose.withheld import Credential, Withheld
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.credentials import names_credential
from liteshield.policy.env_file import read_env_file
from liteshield.policy.source import MAX_BYTES
from liteshield.profile.formats.notes import Notes

_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$(?:(?P<dollar>\$)|(?P<bare>{_NAME})|\{{)")
_BRACED = re.compile(rf"({_NAME})(?:(:?)([-+?])(.*))?", re.DOTALL)
_BRACE = re.compile(r"[{}]")
_MAX_DEPTH = 32
_HINT = "write ${NAME} or ${NAME:-default}, or $$ for a dollar sign"


class Variables:
    def __init__(self, callers: Mapping[str, str], withheld: Withheld, notes: Notes) -> None:
        self._callers = callers
        self._withheld = withheld
        self._notes = notes
        self._own: Mapping[str, str | None] = {}

    @property
    def withheld(self) -> Withheld:
        return self._withheld

    def with_file(self, path: str) -> "Variables":
        """Those that are already set win."""
        return self._with(self.read_file(path))

    def read_file(self, path: str) -> dict[str, str | None]:
        """A value may use the variables above it."""
        return read_env_file(path, lambda text, earlier, origin: self._with(earlier).fill(text, origin))

    def _with(self, further: Mapping[str, str | None]) -> "Variables":
        joined = Variables(self._callers, self._withheld, self._notes)
        joined._own = {**further, **self._own}
        return joined

    def get(self, name: str) -> str | None:
        """A credential is given as its marker."""
        if name in self._callers:
            value = self._callers[name].encode(errors="surrogateescape").decode(errors="replace")
            return self._withheld.guard(name, value, is_callers=True)
        own = self._own.get(name)
        return None if own is None else self._withheld.guard(name, own)

    def credential(self, name: str) -> str:
        """The marker for a variable that is a secret, whatever it looks like."""
        if name in self._callers or (own := self._own.get(name)) is None:
            return self._later(name)
        return self._withheld.marker(Credential(name, self._withheld.reveal(own)))

    def fill(self, text: str, origin: Origin, depth: int = 0) -> str:
        if depth > _MAX_DEPTH:
            raise LiteShieldError(f"variables are nested over {_MAX_DEPTH} deep", _HINT, origin)
        filled, index = "", 0
        while reference := _REFERENCE.search(text, index):
            filled += text[index : reference.start()]
            index = reference.end()
            if reference["dollar"]:
                filled += "$"
            elif reference["bare"]:
                filled += self._plain(reference["bare"], origin)
            else:
                end = _closing_brace(text, index, origin)
                filled += self._braced(text[index:end], origin, depth)
                index = end + 1
            if len(filled) > MAX_BYTES:
                raise LiteShieldError("the variables expand to over 4 MiB", "mount large content as a file", origin)
        return filled + text[index:]

    def _braced(self, text: str, origin: Origin, depth: int) -> str:
        if not (match := _BRACED.fullmatch(text)):
            raise LiteShieldError("a ${...} here is not a variable", _HINT, origin)
        name, colon, operator, rest = match.groups()
        other = functools.partial(self.fill, rest, origin, depth + 1)
        value = self.get(name)
        is_set = bool(value) if colon else value is not None
        if operator == "+":
            return other() if is_set else ""
        if operator == "-" and not is_set:
            return self._withheld.guard(name, other())
        if operator == "?" and not is_set:
            if names_credential(name):
                return self._later(name)
            raise LiteShieldError(f"the variable {name} is required: {rest}", "set it, or add it to .env", origin)
        return self._plain(name, origin)

    def _plain(self, name: str, origin: Origin) -> str:
        if (value := self.get(name)) is not None:
            return value
        if names_credential(name):
            return self._later(name)
        self._notes.add("skipped", "no value is set for {names}, so an empty one is filled in", origin, [name])
        return ""

    def _later(self, name: str) -> str:
        """A credential need not be set until the composition starts, and never counts as empty."""
        return self._withheld.marker(Credential(name, None, is_callers=True))


def _closing_brace(text: str, start: int, origin: Origin) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    raise LiteShieldError("a ${ is never closed", _HINT, origin)
