"""minijail's seccomp policies: `name: filter` lines, where a filter is 1, `return ERRNO` or a test of arguments."""

import os
import re
from collections.abc import Iterator

from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.policy.catalogue import ALL_BITS, catalogue
from liteshield.policy.models import Operator
from liteshield.profile.formats.checks import Check, Rule
from liteshield.profile.formats.constants import constants
from liteshield.profile.formats.documents import choose
from liteshield.profile.formats.draft import Draft
from liteshield.profile.formats.includes import Includes

_OPERATORS: dict[str, Operator] = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_COMPARISON = re.compile(r"arg([0-5])\s*(==|!=|<=|>=|<|>|&|in\b)(.+)")
_ACTION = re.compile(r"(1|allow|log)|(return\s+\w+|trace|user-notify)|kill|kill-process|kill-thread|trap")
_NAME = re.compile(r"(\w+)\s*(?:\[\s*arch\s*=([\w\s,]+)\])?")
_NUMBER = re.compile(r"-?(?:0[xX][0-9a-fA-F]{1,16}|0o?[0-7]{1,22}|0|[1-9][0-9]{0,19})")
_FORMS = 'write "1", "return EPERM" or a test such as "arg0 == AF_UNIX || arg1 & 0x10"'
_MAX_DEPTH = 32


class _UnknownConstantError(Exception):
    pass


def recognises(text: str) -> bool:
    if re.search(r"(?m)^[ \t]*@(?:include|frequency|denylist)\b", text):
        return True
    return any(name in catalogue().syscalls for name in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*:", text))


def read(text: str, draft: Draft, wanted: str | None) -> None:
    choose([""], wanted, draft.origin)
    draft.on_violation = "kill"
    reader = _Reader(draft)
    reader.read(text, draft.origin, ())
    if not reader.has_rules:
        raise LiteShieldError("the policy has no rules", 'write lines such as "read: 1"', draft.origin)
    if reader.failing and draft.on_violation == "kill":
        message = "every refusal kills, also where minijail returns an error (set on_violation: errno to fail them all)"
        draft.notes.add("narrower", message, next(iter(reader.failing.values())), reader.failing)


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self.has_rules = False
        self.failing: dict[str, Origin] = {}
        self._draft = draft
        self._includes = Includes()

    def read(self, text: str, file: Origin, including: tuple[str, ...]) -> None:
        for line, origin in _lines(text, file):
            match line.split(maxsplit=1):
                case ["@include", name]:
                    self._include(name, origin, (*including, os.path.realpath(file.file)))
                case ["@frequency", _]:
                    self._draft.notes.add("skipped", "@frequency only orders minijail's filter", origin)
                case ["@denylist" | "@default", *_] if self.has_rules:
                    raise LiteShieldError(f"{quoted(line)} comes after a rule", "move it to the top", origin)
                case ["@denylist"]:
                    self._draft.allows_the_rest = True
                case ["@default", action] if found := _ACTION.fullmatch(action):
                    self._draft.allows_the_rest = bool(found[1])
                    self._draft.on_violation = "errno" if found[2] else "kill"
                case _:
                    self._statement(line, origin)

    def _include(self, name: str, origin: Origin, including: tuple[str, ...]) -> None:
        path = self._includes.find(name, origin)
        if path is None:
            hint = f"put {os.path.basename(name)} beside {origin.file}"
            raise LiteShieldError(f"cannot find the included file {quoted(name)}", hint, origin)
        if os.path.realpath(path) in including or len(including) > _MAX_DEPTH:
            raise LiteShieldError(f"@include of {quoted(name)} goes in a circle, or too deep", "remove it", origin)
        self.read(*self._includes.read(path, origin), including)

    def _statement(self, line: str, origin: Origin) -> None:
        left, colon, right = line.partition(":")
        listed = [_NAME.fullmatch(name) for name in _members(left)]
        if not colon or not all(listed):
            raise LiteShieldError(f"{quoted(line)} is not a rule", 'write "SYSCALL: FILTER", as in "read: 1"', origin)
        self.has_rules = True
        names = []
        for found in filter(None, listed):
            if found[2] is None or "x86_64" in re.split(r"[\s,]+", found[2]):
                names.append(found[1])
            else:
                self._draft.notes.add("skipped", "rules for other architectures", origin, [found[1]])
        for stated in _members(right):
            self._filter(names, stated, origin, alone="{" not in right)

    def _filter(self, names: list[str], text: str, origin: Origin, alone: bool) -> None:
        test, _, action = (part.strip() for part in text.partition(";"))
        if not action:
            test, action = ("", test) if _ACTION.fullmatch(test) else (test or ";", "allow")
        found = _ACTION.fullmatch(action)
        if not found:
            raise LiteShieldError(f"unknown action {quoted(action)}", _FORMS, origin)
        if found[2]:
            self.failing |= dict.fromkeys(names, origin)
        elif not found[1]:
            self._draft.on_violation = "kill"
        rules = list(self._alternatives(test, origin, names)) if test else [()]
        if self._draft.allows_the_rest:
            if test:
                self._draft.notes.add("narrower", "refused whatever the arguments, in a deny list", origin, names)
            if test or not found[1]:
                self._draft.block(names, origin)
        # In "TEST; return ERRNO" the error is for calls that fail the test. Inside braces it is for those that pass.
        elif found[1] or (test and alone and action.startswith("return")):
            for rule in rules:
                self._draft.allow(names, origin, rule)
        elif test:
            for rule in rules if len(rules) > test.count("||") else [()]:
                self._draft.block(names, origin, rule)
        else:
            self._draft.block(names, origin)

    def _alternatives(self, test: str, origin: Origin, names: list[str]) -> Iterator[Rule]:
        for alternative in test.split("||"):
            try:
                yield tuple(_check(comparison.strip(), origin) for comparison in alternative.split("&&"))
            except _UnknownConstantError as unknown:
                message = f"{unknown} is not a known constant, so write its number; until then its case is refused in"
                self._draft.notes.add("narrower", message, origin, names)


def _lines(text: str, origin: Origin) -> Iterator[tuple[str, Origin]]:
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        parts.append(line.partition("#")[0].strip())
        if not parts[-1].endswith("\\"):
            if joined := " ".join(part.removesuffix("\\") for part in parts).strip():
                yield joined, origin.at(number - len(parts) + 1, 1)
            parts = []


def _members(text: str) -> list[str]:
    """The parts of `{a, b}`, or `text` alone."""
    text = text.strip()
    if text.startswith("{") and text.endswith("}"):
        return [member.strip() for member in re.split(r",(?![\w\s,]*\])", text[1:-1])]
    return [text]


def _check(text: str, origin: Origin) -> Check:
    found = _COMPARISON.fullmatch(text)
    if not found:
        hint = "a file of call counts is no policy; import the one that names it" if text.isdigit() else _FORMS
        raise LiteShieldError(f"{quoted(text)} is not a filter", hint, origin)
    tokens = re.findall(r"-?\w+|\S", found[3])[::-1]
    value = _value(tokens, origin, 0)
    if tokens:
        raise LiteShieldError(f"unexpected {quoted(tokens[-1])} in {quoted(text)}", _FORMS, origin)
    if found[2] == "&":
        return Check(int(found[1]), "ne", 0, value)
    if found[2] == "in":
        return Check(int(found[1]), "eq", 0, ALL_BITS ^ value)
    return Check(int(found[1]), _OPERATORS[found[2]], value)


def _value(tokens: list[str], origin: Origin, depth: int) -> int:
    """Takes `TERM | TERM ...` from the end of `tokens`."""
    value = _term(tokens, origin, depth)
    while tokens[-1:] == ["|"]:
        tokens.pop()
        value |= _term(tokens, origin, depth)
    return value


def _term(tokens: list[str], origin: Origin, depth: int) -> int:
    token = tokens.pop() if tokens and depth < _MAX_DEPTH else ""
    if token == "~":
        return ALL_BITS ^ _term(tokens, origin, depth + 1)
    if token == "(":
        value = _value(tokens, origin, depth + 1)
        if tokens and tokens.pop() == ")":
            return value
        raise LiteShieldError("a bracket is not closed", 'add ")"', origin)
    if _NUMBER.fullmatch(token):
        number = int(token, 8 if re.fullmatch(r"-?0[0-7]+", token) else 0)
        if abs(number) <= ALL_BITS:
            return number & ALL_BITS
    elif token.isidentifier():
        if token not in constants():
            raise _UnknownConstantError(token)
        return constants()[token] & ALL_BITS
    raise LiteShieldError(f"expected a 64-bit number or a constant, not {quoted(token)}", _FORMS, origin)
