"""Keeps credentials out of the text that an import passes around.

Each credential is replaced by one letter, a marker, as soon as it is seen. Markers are halves of surrogate pairs, which
no file or variable can hold and which the policy writer refuses. Only `secrets.py` turns them back into values.
"""

import re
from typing import NamedTuple

from liteshield.errors import LiteShieldError
from liteshield.policy.credentials import holds_credential
from liteshield.policy.shell_words import UNKNOWN

MARKER = re.compile("[\ud800-\udbff]")

# Lint lets these names pass, since some are harmless. Here a needless secret costs nothing.
_ALSO_SECRET = re.compile(
    r"""(?: (?<!public)(?<!routing)[_.]key | salt | pepper | password(?:[_.]?hash)? | secret | token ) [_.]?\d+ \Z
      | (?: (?<!public)(?<!routing)[_.]key | salt | pepper | password[_.]?hash ) \Z
      | \A (?: password | secret ) [_.]""",
    re.IGNORECASE | re.VERBOSE,
)
_FIRST_MARKER = 0xD800
_MAX_CREDENTIALS = 1024
_SHORTEST_RECOGNISED = 8


class Credential(NamedTuple):
    name: str
    value: str | None
    """None if it is, or depends on, a variable that is not set."""
    is_callers: bool = False
    """Whether it is the caller's variable of that name."""


def with_gaps(text: str) -> str:
    """As the search for credentials wants the places that are filled in later."""
    return MARKER.sub(UNKNOWN, text)


def is_credential(name: str, text: str) -> bool:
    return bool(MARKER.search(text)) or holds_credential(name, text)


class Withheld:
    def __init__(self) -> None:
        self._credentials: list[Credential] = []
        self._recognised: dict[str, str] = {}

    def __getitem__(self, marker: str) -> Credential:
        return self._credentials[ord(marker) - _FIRST_MARKER]

    def marker(self, credential: Credential) -> str:
        if credential not in self._credentials:
            if len(self._credentials) == _MAX_CREDENTIALS:
                raise LiteShieldError(f"the file has over {_MAX_CREDENTIALS:,} credentials", "split it")
            self._credentials.append(credential)
        marker = chr(_FIRST_MARKER + self._credentials.index(credential))
        # A password such as "postgres" is also the name of a user and a program.
        if credential.value and len(credential.value) >= _SHORTEST_RECOGNISED and not credential.value.isalpha():
            self._recognised.setdefault(credential.value, marker)
        return marker

    def guard(self, name: str, text: str, is_callers: bool = False) -> str:
        """A variable's value, or its marker if it is a credential."""
        if not holds_credential("password" if _ALSO_SECRET.search(name) else name, with_gaps(text)):
            return text
        return self.marker(Credential(name, self.reveal(text), is_callers))

    def recognise(self, text: str) -> str:
        """With markers for the credentials that it repeats."""
        for value in sorted(self._recognised, key=len, reverse=True):
            text = text.replace(value, self._recognised[value])
        return text

    def reveal(self, text: str) -> str | None:
        if any(self[marker].value is None for marker in MARKER.findall(text)):
            return None
        return MARKER.sub(lambda marker: self[marker[0]].value or "", text)
