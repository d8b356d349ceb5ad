"""Parses YAML into a tree in which every value has an origin.

The tree is built from the parser's events, so a limit stops a hostile file as soon as it is passed. Scalars stay text,
and the models convert them by what the key expects: `no`, `0755` and `1.10` reach a program as they were written.
"""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.policy.source import MAX_BYTES, position

MAX_DEPTH = 32
MAX_NODES = 200_000

Plain: TypeAlias = "str | list[Plain] | dict[str, Plain]"
Location: TypeAlias = Sequence[str | int]

_NULLS = ("", "~", "null", "Null", "NULL")
_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq"))}


class Null(str):
    """YAML's null, which remembers its spelling for the places that take any text."""


@dataclass
class Node:
    value: "str | list[Node] | dict[str, Node]"
    origin: Origin
    keys: dict[str, Origin] = field(default_factory=dict)

    @classmethod
    def of(cls, value: object, origin: Origin) -> "Node":
        """For data that comes from no file. Keys whose value is None are left out."""
        if isinstance(value, list):
            return cls([cls.of(item, origin) for item in value], origin)
        if isinstance(value, Mapping):
            items = {key: cls.of(item, origin) for key, item in value.items() if item is not None}
            return cls(items, origin, dict.fromkeys(items, origin))
        return cls(value if isinstance(value, str) else str(value), origin)

    def plain(self) -> Plain:
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        return self.value

    def find(self, location: Location) -> "Node":
        """The node at `location`, or the nearest one above it that exists."""
        node = self
        for step in location:
            if isinstance(node.value, dict) and step in node.value:
                node = node.value[str(step)]
            elif isinstance(node.value, list) and isinstance(step, int):
                node = node.value[step]
            else:
                break
        return node

    def key_origin(self, location: Location) -> Origin:
        """Where the last key of `location` is written, which for a block value is a line above the value."""
        parent = self.find(location[:-1])
        return parent.keys.get(str(location[-1]), parent.origin)


# A file is parsed to tell a composition from a policy, and again to load it. `diff` does each to two files.
@functools.lru_cache(maxsize=2)
def parse_document(text: str, origin: Origin) -> Node:
    stream = YAML(typ="safe", pure=True).parse(text)
    try:
        return _Builder(stream, origin).document()
    except MarkedYAMLError as error:
        raise _syntax_error(error, text, origin) from error
    except ReaderError as error:
        message = f"the control character U+{error.character:04X} is not allowed in YAML"
        hint = 'remove it, or write it as an escape such as "\\e" in double quotes'
        raise LiteShieldError(message, hint, position(text, error.position, origin)) from error
    except (AssertionError, OverflowError, ValueError) as error:
        # The parser lets these out for an unknown %YAML version and for an escape beyond Unicode.
        raise LiteShieldError(f"invalid YAML: {error}", "write YAML 1.2", origin) from error


def _syntax_error(error: MarkedYAMLError, text: str, origin: Origin) -> LiteShieldError:
    index = error.problem_mark.index
    where = position(text, index, origin)
    culprit = text[index : index + 1]
    line = text[index - where.column + 1 :].partition("\n")[0]
    if culprit == "\t" or "\t" in line[: len(line) - len(line.lstrip())]:
        return LiteShieldError("a tab is used where YAML needs spaces", "replace the tab with spaces", where)
    if (found := text.rfind("\xa0", 0, index + 1)) >= 0 and where.line - position(text, found, origin).line < 2:
        message = "a no-break space (U+00A0) is used where YAML needs a plain one"
        return LiteShieldError(message, "retype the spaces on this line", position(text, found, origin))
    if line.startswith("```"):
        return LiteShieldError("the line is a Markdown fence", "remove it, and the one that ends the block", where)
    # Only in JSON, which has no blocks of text that could hold such a line.
    if text.lstrip()[:1] in "{/" and (comment := re.search(r"^ *(//|/\*)", text, re.MULTILINE)):
        message = f"a comment cannot start with {comment[1]}"
        return LiteShieldError(message, "start it with #", position(text, comment.start(1), origin))
    if culprit == "@":
        return LiteShieldError('a value cannot start with "@"', 'put a group in quotes, as in "@file-io"', where)
    hint = 'check the indentation, and put quotes around text that holds ": " or starts with a symbol'
    if error.context and error.context_mark and error.context_mark.line != error.problem_mark.line:
        hint = f"the parser was {error.context.removeprefix('while ')} from line {error.context_mark.line + 1}"
        hint += "; check the indentation, brackets and quotes from there"
    return LiteShieldError(f"invalid YAML: {error.problem}", hint, where)


@dataclass(frozen=True)
class _Anchor:
    """An anchored node, and what each alias to it adds to the expanded document."""

    node: Node
    nodes: int
    characters: int
    height: int


class _Builder:
    def __init__(self, stream: Iterator[Any], origin: Origin) -> None:
        self._stream = stream
        self._origin = origin
        self._anchors: dict[str, _Anchor] = {}
        self._nodes = 0
        self._characters = 0
        self._deepest = 0

    def document(self) -> Node:
        found: Node | None = None
        for event in self._stream:
            if not isinstance(event, events.NodeEvent):
                continue
            node = self._node(event, 0)
            if isinstance(node.value, Null):
                continue
            if found is not None:
                hint = "keep one policy in each file, and combine them with `extends`"
                raise LiteShieldError("the file holds more than one YAML document", hint, node.origin)
            found = node
        if found is None:
            raise LiteShieldError("the policy is empty", "start it with `version: 1`", self._origin.at(1, 1))
        return found

    def _node(self, event: Any, depth: int) -> Node:
        """The node that `event` starts, inside `depth` collections."""
        origin = self._origin.at(event.start_mark.line + 1, event.start_mark.column + 1)
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, depth, origin)
        if event.tag not in _TAGS:
            raise LiteShieldError(f"unsupported YAML tag {quoted(event.tag)}", "put the value in quotes", origin)
        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._deepest = 0
        if isinstance(event, events.ScalarEvent):
            self._count(1, len(event.value), depth, origin)
            node = Node(_scalar(event, origin), origin)
        else:
            self._count(1, 0, depth + 1, origin)
            items = self._items(depth + 1)
            node = _mapping(items, origin) if isinstance(event, events.MappingStartEvent) else Node(list(items), origin)
        if event.anchor:
            added = (self._nodes - nodes, self._characters - characters, self._deepest - depth)
            self._anchors[event.anchor] = _Anchor(node, *added)
        self._deepest = max(deepest, self._deepest)
        return node

    def _items(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            yield self._node(event, depth)

    def _alias(self, name: str, depth: int, origin: Origin) -> Node:
        if name not in self._anchors:
            hint = "an anchor must end before its alias; put quotes around text that starts with *"
            raise LiteShieldError(f"undefined alias {quoted('*' + name)}", hint, origin)
        anchor = self._anchors[name]
        self._count(anchor.nodes, anchor.characters, depth + anchor.height, origin)
        return anchor.node

    def _count(self, nodes: int, characters: int, depth: int, origin: Origin) -> None:
        self._nodes += nodes
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise LiteShieldError(f"the policy is nested over {MAX_DEPTH} deep", "check for unclosed brackets", origin)
        if self._nodes > MAX_NODES:
            raise LiteShieldError(f"the policy expands to over {MAX_NODES:,} nodes", "use fewer aliases", origin)
        if self._characters > MAX_BYTES:
            raise LiteShieldError("the policy expands to over 4 MiB", "use fewer aliases", origin)


def _scalar(event: Any, origin: Origin) -> str:
    text: str = event.value
    if not event.style and event.tag is None and text in _NULLS:
        return Null(text)
    try:
        # JSON spells a character beyond U+FFFF as two escapes, which the parser leaves apart.
        return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError as error:
        raise LiteShieldError("an escape is half a surrogate pair", "write the character itself", origin) from error


def _mapping(items: Iterator[Node], origin: Origin) -> Node:
    values: dict[str, Node] = {}
    keys: dict[str, Origin] = {}
    for key in items:
        if not isinstance(key.value, str):
            raise LiteShieldError("a key must be text", "put it in quotes; policies are not templates", key.origin)
        if key.value in keys:
            hint = f"it is already set on line {keys[key.value].line}; join the two"
            raise LiteShieldError(f"duplicate key {quoted(key.value)}", hint, key.origin)
        keys[str(key.value)] = key.origin
        values[str(key.value)] = next(items)
    if merged := values.pop("<<", None):
        for other in merged.value if isinstance(merged.value, list) else [merged]:
            if not isinstance(other.value, dict):
                raise LiteShieldError('"<<" merges mappings only', "give it an alias of a mapping", other.origin)
            values, keys = other.value | values, other.keys | keys
    return Node(values, origin, keys)
