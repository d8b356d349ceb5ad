"""Reads JSON and YAML profiles with their line numbers, and picks one profile from a file of several."""

import re
from collections.abc import Sequence

from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.policy.document import Node, Null, parse_document

_MAX_DOCUMENTS = 256
_SEPARATOR = re.compile(r"^(?=---(?:\s|$))", re.MULTILINE)
_CONTENT = re.compile(r"^(?!%)(?:---|\.\.\.)?+[ \t]*[^#\s]", re.MULTILINE)


def read_documents(text: str, origin: Origin) -> list[Node]:
    if text.lstrip().startswith("{"):
        # JSON may be indented with tabs, and has none inside its strings.
        text = text.replace("\t", " ")
    documents: list[Node] = []
    line = 0
    for part in _SEPARATOR.split(text):
        if _CONTENT.search(part):
            if len(documents) == _MAX_DOCUMENTS:
                raise LiteShieldError(f"the file holds over {_MAX_DOCUMENTS} documents", "split it", origin)
            documents.append(parse_document("\n" * line + part, origin))
        line += part.count("\n")
    return documents


def choose(names: Sequence[str], wanted: str | None, origin: Origin) -> int:
    """The position of the profile that `--document` names, by name or by a number from 1."""
    numbers = [str(number) for number in range(1, len(names) + 1)]
    if wanted is None and len(names) == 1:
        return 0
    if wanted is not None and names.count(wanted) == 1:
        return names.index(wanted)
    if wanted in numbers:
        return numbers.index(wanted)
    problem = f"the file holds {len(names)} profiles" if wanted is None else f"{quoted(wanted)} names no single profile"
    choices = ", ".join(f"{number} {name}".strip() for number, name in zip(numbers, names, strict=True))
    raise LiteShieldError(problem, f"pick one with --document NAME or --document NUMBER: {choices}", origin)


class Fields:
    """A mapping whose keys ignore case, as they do for the Go programs that read these files. Null is absent."""

    def __init__(self, node: Node, what: str) -> None:
        if not isinstance(node.value, dict):
            raise LiteShieldError(f"{what} must be a mapping", "write keys and their values", node.origin)
        self.origin = node.origin
        self._what = what
        self._node = node
        self._values: dict[str, Node] = {}
        for key, value in node.value.items():
            if key.lower() in self._values:
                raise LiteShieldError(f"duplicate key {quoted(key)}", "join the two", node.keys[key])
            if not isinstance(value.value, Null):
                self._values[key.lower()] = value

    def get(self, key: str) -> Node | None:
        return self._values.get(key.lower())

    def need(self, key: str) -> Node:
        if (node := self.get(key)) is None:
            raise LiteShieldError(f"{self._what} has no {quoted(key)}", "add it", self.origin)
        return node

    def section(self, key: str) -> "Fields":
        return Fields(self.get(key) or Node({}, self.origin), quoted(key))

    def items(self, key: str) -> list[Node]:
        node = self.get(key) or Node([], self.origin)
        if not isinstance(node.value, list):
            raise LiteShieldError(f"{quoted(key)} must be a list", "put brackets around it", node.origin)
        return node.value

    def text(self, key: str) -> str:
        node = self.get(key)
        return text_of(node) if node else ""

    def texts(self, key: str) -> list[str]:
        return [text_of(item) for item in self.items(key)]

    def number(self, key: str, limit: int) -> int:
        """0 if it is absent, as Go leaves zeros out."""
        for stated, origin in self._node.keys.items():
            if stated.lower() == key.lower() and not self.text(key):
                raise LiteShieldError(f"{quoted(key)} has no value", "write a number", origin)
        text = self.text(key) or "0"
        if not re.fullmatch(r"0x[0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19}", text) or int(text, 0) > limit:
            hint = f"write a whole number from 0 to {limit}"
            raise LiteShieldError(f"{quoted(text)} is not valid for {quoted(key)}", hint, self.need(key).origin)
        return int(text, 0)

    def others(self, *known: str) -> dict[str, Origin]:
        lowered = {key.lower() for key in known}
        return {key: origin for key, origin in self._node.keys.items() if key.lower() not in lowered}

    def refuse_others(self, *known: str) -> None:
        for key, origin in self.others(*known).items():
            raise LiteShieldError(f"unknown key {quoted(key)} in {self._what}", f"it takes {', '.join(known)}", origin)


def text_of(node: Node) -> str:
    if not isinstance(node.value, str):
        raise LiteShieldError("expected text, not a list or a mapping", "write one value", node.origin)
    return node.value.strip()
