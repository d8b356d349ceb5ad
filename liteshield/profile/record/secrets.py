"""Keeps what looks like a secret out of a recorded command. No warning repeats the value."""

import os
import re
from collections.abc import Sequence

from liteshield.profile.record.notes import Notes

_WORD = (
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|auth|credentials?|(?:api|access|secret|private|license)[-_.]?key)"
    r"(?<!bypass)(?<!compass)"
)
_NAME = re.compile(rf"(?<![a-z0-9])(?:{_WORD}|[a-z]+{_WORD})s?(?![a-z])", re.IGNORECASE)
_OPTION = re.compile(rf"--?(?!-|no-|skip-|disable-|enable-|ask-)[\w.-]*{_WORD}", re.IGNORECASE)
_VALUE = re.compile(
    rf"""
      {_WORD}["']?\s*[=:]\s*(?!(?:true|false|yes|no|on|off|none)\b)[^\s=]   # a setting, in a header or JSON too
    | (?:^|\s)--[\w-]*{_WORD}\s+[^\s-]                                      # an option within a script
    | ://[^/\s:@]*:[^/\s@]+@                                                # a URL with a password
    | \bauthorization:\s*\S | \bbearer\s+\S{{8}}
    | -----BEGIN[A-Z\ ]*PRIVATE\ KEY
    | (?-i:\b(?:gh[pousr]_\w{{20}}|github_pat_\w{{20}}|glpat-[\w-]{{16}}|xox[a-z]-[\w-]{{10}}|A[KS]IA[A-Z0-9]{{16}}
      |sk[-_][\w-]{{20}}|eyJ[\w-]{{8,}}\.eyJ))
    """,
    re.IGNORECASE | re.VERBOSE,
)
_HINT = "the command runs without it; give it in full after `--`, or have the program read the secret from a file"


def is_secret_variable(name: str, value: str) -> bool:
    return bool(_NAME.search(name) or _VALUE.search(value))


def without_secrets(command: Sequence[str], notes: Notes) -> list[str]:
    """An option goes together with its value, since alone it would swallow the next argument."""
    kept = [command[0]]
    position = 1
    while position < len(command):
        word, *following = command[position : position + 2]
        option, equals, value = word.partition("=")
        if _OPTION.fullmatch(word) and following and not following[0].startswith("--") and not _is_file(following[0]):
            notes.add(f"{word} is left out of the command, because its value looks like a secret", _HINT)
            position += 1
        elif _VALUE.search(word) and not _is_file(value):
            label = option if equals and _OPTION.fullmatch(option) else f"argument {position}"
            notes.add(f"{label} is left out of the command, because it looks like a secret", _HINT)
        else:
            kept.append(word)
        position += 1
    return kept


def _is_file(word: str) -> bool:
    return ("/" in word or "." in word) and os.path.isfile(word)
