"""Splits a shell script into commands and words, and remembers where each letter stood. It runs nothing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

UNKNOWN = "\0"
"""Stands for text that is filled in later, such as a variable's value. No real argument holds it."""

_EXPANSION = re.compile(r"\$(?:\w+|[@*?]|\{\w+\}|\([^()]{0,1024}\))|`[^`]{0,1024}`")
_ENDS_COMMAND = ";&|()\n"


class ShellWord(NamedTuple):
    text: str
    """Without its quotes."""
    spans: list[tuple[int, int]]
    """For each letter of the text, the part of the script that spells it."""


def split_script(script: str) -> list[list[ShellWord]]:
    """What is substituted, as in `$(...)`, is also given as commands of its own. Any text is accepted."""
    commands: list[list[ShellWord]] = [[]]
    substituted: list[list[ShellWord]] = []
    letters: list[str] = []
    spans: list[tuple[int, int]] = []
    has_begun = False
    for letter, is_quoted, start, end in (*_letters(script), ("\n", False, 0, 0)):
        if letter == UNKNOWN and script.startswith(("$(", "`"), start):
            inner = start + len("$(" if script[start] == "$" else "`")
            substituted += _shifted(split_script(script[inner : end - 1]), inner)
        if is_quoted or not (letter.isspace() or letter in _ENDS_COMMAND):
            has_begun = True
            letters += letter
            spans += [(start, end)] * len(letter)
            continue
        if has_begun:
            commands[-1].append(ShellWord("".join(letters), spans))
            letters, spans, has_begun = [], [], False
        if letter in _ENDS_COMMAND:
            commands.append([])
    return [command for command in (*commands, *substituted) if command]


def _letters(script: str) -> Iterator[tuple[str, bool, int, int]]:
    """Each letter, whether it is quoted, and its span. A quotation mark is an empty letter."""
    quote, start = "", 0
    while start < len(script):
        letter, end = script[start], start + 1
        if letter == quote or (not quote and letter in "'\""):
            quote = "" if quote else letter
            yield "", True, start, end
        elif quote != "'" and (expansion := _EXPANSION.match(script, start)):
            end = expansion.end()
            yield UNKNOWN, True, start, end
        elif quote != "'" and letter == "\\" and end < len(script):
            end += 1
            if script[start + 1] != "\n":
                yield script[start + 1], True, start, end
        else:
            yield letter, bool(quote), start, end
        start = end


def _shifted(commands: list[list[ShellWord]], offset: int) -> Iterator[list[ShellWord]]:
    for command in commands:
        yield [ShellWord(text, [(start + offset, end + offset) for start, end in spans]) for text, spans in command]
