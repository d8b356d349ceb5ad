"""Reads the values of a Docker Compose file, and remembers which keys were asked for."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

from liteshield.docker_compose.variables import Variables
from liteshield.docker_compose.withheld import MARKER
from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.policy.document import Node, Null

_Parsed = TypeVar("_Parsed")
_EVERYTHING = "\0"
_FLAGS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)


class RelativePath(str):
    """An absolute path that the file states relatively, and the composition will too."""


@dataclass(frozen=True)
class Value:
    """A key that is left out gives a value too, which is false and empty. Variables are filled in as text is read."""

    node: Node
    variables: Variables
    keys: tuple[str, ...] = ()
    asked: set[tuple[str, ...]] = field(default_factory=set)

    def __bool__(self) -> bool:
        return not isinstance(self.node.value, Null)

    def __getitem__(self, key: str) -> "Value":
        self.asked.add((*self.keys, key))
        node = self._mapping().get(key) or Node(Null(""), self.origin)
        return replace(self, node=node, keys=(*self.keys, key))

    @property
    def origin(self) -> Origin:
        return self.node.origin

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node.value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.node.value, list)

    def error(self, message: str, hint: str) -> LiteShieldError:
        return LiteShieldError(message, hint, self.origin)

    def _mapping(self) -> dict[str, Node]:
        if not self:
            return {}
        if not isinstance(self.node.value, dict):
            raise self.error(f"{quoted(self.name or 'the entry')} must be a mapping", "write keys and their values")
        return self.node.value

    def entries(self) -> dict[str, "Value"]:
        """A list stands for keys without values."""
        if self.is_list:
            return {item.text(): replace(item, node=Node(Null(""), item.origin)) for item in self.items()}
        return {key: self[key] for key in self._mapping()}

    def items(self) -> list["Value"]:
        """One value stands for a list of it."""
        if isinstance(self.node.value, list):
            return [replace(self, node=node) for node in self.node.value]
        return [self] if self else []

    def marked_text(self) -> str:
        """With markers for the credentials in it."""
        if not isinstance(self.node.value, str):
            raise self.error(f"{quoted(self.name)} takes text here, not a list or a mapping", "put it in quotes")
        if "\0" in self.node.value:
            raise self.error(f"{quoted(self.name)} holds a NUL character", "remove it")
        return self.variables.fill(self.node.value, self.origin) if self else ""

    def text(self) -> str:
        return self.plain(self.marked_text())

    def plain(self, text: str) -> str:
        """A part of the value, where no secret can stand."""
        if marker := MARKER.search(text):
            name = self.variables.withheld[marker[0]].name
            message = f"{name} looks like a credential, and {quoted(self.name)} would show it as plain text"
            raise self.error(message, "if it is none, rename the variable or write its value here")
        return text

    def flag(self, default: bool = False) -> bool:
        if (text := self.text().lower()) and text not in _FLAGS:
            raise self.error(f"{quoted(self.name)} is neither true nor false", "write one of the two")
        return _FLAGS.get(text, default)

    def number(self) -> int | None:
        text = self.text()
        if text and not (text.isascii() and text.removeprefix("-").isdigit() and len(text) < 20):
            raise self.error(f"{quoted(text)} is not valid for {quoted(self.name)}", "write a whole number")
        return int(text) if text else None

    def parsed(self, parse: Callable[[str], _Parsed], text: str | None = None) -> _Parsed:
        """With one of the policy's parsers. `text` is a part of the value."""
        try:
            return parse(self.text() if text is None else text)
        except ValueError as error:
            raise self.error(*error.args) from None

    def path(self, text: str | None = None) -> str:
        """A path of the host, which starts from the file that states it. `text` is a part of the value."""
        stated = self.text() if text is None else text
        if not stated:
            raise self.error(f"{quoted(self.name)} names no path", "write one")
        if os.path.isabs(path := os.path.expanduser(stated)):
            return "/" + os.path.normpath(path).lstrip("/")
        folder = os.path.realpath(os.path.dirname(self.origin.file))
        return RelativePath(os.path.normpath(os.path.join(folder, path)))

    def ignore(self) -> None:
        """Nothing in it needs translating or reporting."""
        self.asked.add((*self.keys, _EVERYTHING))

    def unasked(self) -> Iterator[tuple[tuple[str, ...], Origin]]:
        """The keys that nothing has read, other than extensions."""
        if (*self.keys, _EVERYTHING) in self.asked:
            return
        for item in self.items() if self.is_list else ():
            yield from item.unasked()
        for key, node in self._mapping().items() if self.is_mapping else ():
            keys = (*self.keys, key)
            if keys in self.asked:
                yield from replace(self, node=node, keys=keys).unasked()
            elif not key.startswith("x-"):
                yield keys, self.node.keys.get(key, node.origin)
