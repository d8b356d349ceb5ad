"""Reads a file of variables, as `run --env-file` takes it. Its values may be secrets, so no error shows its text."""

import re
from collections.abc import Callable, Mapping

from liteshield.errors import LiteShieldError, Origin, failing_as
from liteshield.policy.source import MAX_BYTES, decode_text, position
from liteshield.system import host_facts

_BETWEEN = re.compile(r"(?:\s+|#.*)*+")
_NAME = re.compile(r"(?:export[^\S\n]+(?=\w))?([A-Za-z_][\w.-]*)[^\S\n]*", re.ASCII)
_VALUE = re.compile(r"""=(?:[^\S\n]*+(?:'(?P<single>[^']*+)'|"(?P<double>(?:[^"\\]|\\[\s\S])*+)")|(?P<bare>.*))""")
_LINE_END = re.compile(r"[^\S\n]*(?:#.*)?(?:\n|\Z)")
_COMMENT = re.compile(r"[ \t]#")
_TYPOGRAPHIC_QUOTES = ("\u2018", "\u201c", "\u201e")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\", "$": "$", "`": "`", "\n": ""}

Expansion = Callable[[str, Mapping[str, str | None], Origin], str]
"""Fills the variables into a value, given those above it. In the value, `$$` stands for a dollar sign."""


def read_env_file(path: str, expand: Expansion | None = None) -> dict[str, str | None]:
    """A name that stands alone has None, which asks for the caller's value."""
    origin = Origin.named(path)
    with failing_as(f"cannot read {path}", "give a file with a line NAME=VALUE for each variable"):
        content = host_facts.read(path, MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise LiteShieldError("the file is over 4 MiB", "mount large content as a file", origin)
    return parse_env_file(decode_text(content, origin), origin, expand)


def parse_env_file(text: str, origin: Origin, expand: Expansion | None = None) -> dict[str, str | None]:
    variables: dict[str, str | None] = {}
    index = _skip(text, 0)
    while index < len(text):
        name = _NAME.match(text, index)
        value = _VALUE.match(text, name.end()) if name else None
        end = _LINE_END.match(text, (value or name).end()) if name else None
        if not name or not (value or end):
            hint = "write NAME=VALUE, or start a comment with #; a value of several lines needs quotes"
            raise LiteShieldError("this line sets no variable", hint, position(text, index, origin))
        if not end or (value and (value["bare"] or "").lstrip().startswith(("'", '"'))):
            message = f"the value of {name[1]} starts with a quote, and does not end with it"
            raise LiteShieldError(message, "put the whole value in one pair of quotes", position(text, index, origin))
        if value and (value["bare"] or "").lstrip().startswith(_TYPOGRAPHIC_QUOTES):
            message = f"the value of {name[1]} starts with a typographic quote"
            raise LiteShieldError(message, "put it in plain quotes", position(text, index, origin))
        if expand and value and value["single"] is None and "$" in value[0]:
            escaped = _value_of(value, _ESCAPES | {"$": "$$"})
            variables[name[1]] = expand(escaped, variables, position(text, index, origin))
        else:
            variables[name[1]] = _value_of(value, _ESCAPES) if value else None
        index = _skip(text, end.end())
    return variables


def _skip(text: str, index: int) -> int:
    between = _BETWEEN.match(text, index)
    assert between
    return between.end()


def _value_of(value: re.Match[str], escapes: Mapping[str, str]) -> str:
    if value["bare"] is not None:
        return _COMMENT.split(value["bare"], maxsplit=1)[0].strip()
    if value["single"] is not None:
        return value["single"]
    return re.sub(r"\\([\s\S])", lambda escape: escapes.get(escape[1], escape[0]), value["double"])
