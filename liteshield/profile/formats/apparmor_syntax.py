"""Parses AppArmor's language into profiles and their rules, with includes read and variables at hand."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.profile.formats.includes import Includes
from liteshield.profile.formats.notes import Notes

_INCLUDE = re.compile(r"""#?include[ \t]*(if[ \t]+exists[ \t]*)?(?:<([^>\n]+)>|"([^"\n]+)"|(/\S+))""")
_ASSIGNMENT = re.compile(r"@\{(\w+)\}[ \t]*(\+?)=([^\n#]*)")
_SPACE = re.compile(r"\s+|#[^\n]*")
_QUOTED = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_VARIABLE = re.compile(r"@\{(\w+)\}")
_ALTERNATION = re.compile(r"(?<![@\\])\{([^{}]*)\}")
_MAX_SPELLINGS = 256
_MAX_DEPTH = 32
_PATH_MAX = 4096


class Statement(NamedTuple):
    words: list[str]
    origin: Origin

    def __str__(self) -> str:
        return " ".join(self.words)


@dataclass
class Block:
    """A profile, or the file around the profiles."""

    head: Statement
    rules: list[Statement] = field(default_factory=list)
    blocks: list["Block"] = field(default_factory=list)


class Parser:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._variables: dict[str, list[str]] = {}
        self._includes = Includes()

    def parse(self, text: str, origin: Origin) -> Block:
        top = Block(Statement([], origin))
        self._read(text, origin, top, (os.path.realpath(origin.file),))
        return top

    def spellings(self, pattern: str) -> list[str] | None:
        """`pattern` with each value of its variables and braces, or `None` if one is undefined or they are many."""
        pending = [pattern]
        done: list[str] = []
        for _ in range(_MAX_SPELLINGS * 4):
            if not pending:
                return done
            text = pending.pop()
            found = _VARIABLE.search(text) or _ALTERNATION.search(text)
            if not found:
                done.append(re.sub("//+", "/", text))
                continue
            choices = self._variables.get(found[1]) if found.re is _VARIABLE else found[1].split(",")
            if not choices or len(choices) > _MAX_SPELLINGS or len(text) > _PATH_MAX:
                return None
            pending += [text[: found.start()] + choice + text[found.end() :] for choice in reversed(choices)]
        return None

    def _read(self, text: str, file: Origin, outer: Block, including: tuple[str, ...]) -> None:
        blocks = [outer]
        statement = None
        for token, origin in _tokens(text, file):
            if isinstance(token, re.Match):
                self._directive(token, origin, blocks[-1], including)
            elif token == "}":
                if statement or len(blocks) == 1:
                    raise _unfinished(statement) if statement else LiteShieldError('stray "}"', "remove it", origin)
                blocks.pop()
            elif token == "{":
                blocks.append(Block(statement or Statement([], origin)))
                blocks[-2].blocks.append(blocks[-1])
                statement = None
            elif token == ",":
                blocks[-1].rules += [statement] if statement else []
                statement = None
            else:
                statement = statement or Statement([], origin)
                statement.words.append(token)
        if statement:
            raise _unfinished(statement)
        if len(blocks) > 1:
            raise LiteShieldError("the profile is not closed", 'add "}"', blocks[-1].head.origin)

    def _directive(self, found: re.Match[str], origin: Origin, block: Block, including: tuple[str, ...]) -> None:
        if found.re is _ASSIGNMENT:
            values = [value.strip('"') for value in re.findall(r'"[^"]*"|\S+', found[3])]
            self._variables[found[1]] = [*(self._variables.get(found[1], []) if found[2] else []), *values]
            return
        name = found[2] or found[3] or found[4]
        # <name> starts from the folder of profiles, also in a file further down.
        path = self._includes.find(name, Origin.named(including[0]) if found[2] else origin)
        if path is None:
            if not found[1]:
                self._notes.add("wider", "not found beside the file, so any denials in them are lost", origin, [name])
            return
        members = [os.path.join(path, member) for member in sorted(os.listdir(path))] if os.path.isdir(path) else [path]
        for member in filter(os.path.isfile, members):
            if len(including) > _MAX_DEPTH:
                raise LiteShieldError(f"includes are nested over {_MAX_DEPTH} deep", "join some of them", origin)
            if os.path.realpath(member) not in including:
                self._read(*self._includes.read(member, origin), block, (*including, os.path.realpath(member)))


def _unfinished(statement: Statement) -> LiteShieldError:
    return LiteShieldError(f"the rule {quoted(str(statement))} does not end", "add a comma", statement.origin)


def _tokens(text: str, file: Origin) -> Iterator[tuple[str | re.Match[str], Origin]]:
    position, line, line_start = 0, 1, 0
    while position < len(text):
        origin = file.at(line, position - line_start + 1)
        if found := _INCLUDE.match(text, position) or _ASSIGNMENT.match(text, position):
            yield found, origin
            end = found.end()
        elif found := _SPACE.match(text, position):
            end = found.end()
        else:
            end = position + 1 if text[position] in ",{}" else _word_end(text, position, origin)
            yield text[position:end].replace('"', ""), origin
        if breaks := text.count("\n", position, end):
            line, line_start = line + breaks, text.rindex("\n", position, end) + 1
        position = end


def _word_end(text: str, position: int, origin: Origin) -> int:
    """Commas and spaces belong to a word inside its quotes, braces and brackets."""
    depth = 0
    while position < len(text):
        letter, following = text[position], text[position + 1 : position + 2]
        if letter == '"':
            if not (found := _QUOTED.match(text, position)):
                raise LiteShieldError("a quote is not closed", 'add "', origin)
            position = found.end()
            continue
        if not depth and (letter.isspace() or letter in ",}" or (letter == "{" and not following.strip())):
            return position
        if letter in "{([":
            depth += 1
        elif letter in "})]" and depth > 0:
            depth -= 1
        position += 2 if letter == "\\" else 1
    if depth:
        raise LiteShieldError("a bracket is not closed", "close it", origin)
    return len(text)
