"""A parsed document as JSON. The build stores each preset so, because parsing `base` takes longer than compiling it."""

import json
from typing import Any

from liteshield.errors import Origin
from liteshield.policy.document import Node, Null, parse_document


def store(text: str) -> str:
    return json.dumps({"text": text, "tree": _encode(parse_document(text, Origin.named("the preset")))})


def restore(stored: bytes, text: str, origin: Origin) -> Node:
    """What parsing `text` gives, also if that has been edited since the build."""
    content = json.loads(stored)
    return _decode(content["tree"], origin) if content["text"] == text else parse_document(text, origin)


def _encode(node: Node) -> list[object]:
    place = [node.origin.line, node.origin.column]
    if isinstance(node.value, dict):
        keys = {key: [origin.line, origin.column] for key, origin in node.keys.items()}
        return [*place, "mapping", [{key: _encode(item) for key, item in node.value.items()}, keys]]
    if isinstance(node.value, list):
        return [*place, "list", list(map(_encode, node.value))]
    return [*place, "null" if isinstance(node.value, Null) else "text", node.value]


def _decode(encoded: list[Any], origin: Origin) -> Node:
    line, column, kind, value = encoded
    at = origin.at(line, column)
    if kind == "mapping":
        items, keys = value
        key_origins = {key: origin.at(*place) for key, place in keys.items()}
        return Node({key: _decode(item, origin) for key, item in items.items()}, at, key_origins)
    if kind == "list":
        return Node([_decode(item, origin) for item in value], at)
    return Node(Null(value) if kind == "null" else value, at)
