"""The patterns of `hide`, in .gitignore's syntax.

Each is brought into a normal form: a row of names from the mount's root, of which each is `**` or a pattern that
Python's fnmatch and the C library's read alike. native/fs/patterns.c follows the same steps as `Progress`.
"""

import os
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from liteshield.errors import quoted
from liteshield.system.paths import ancestors

ANY_DEPTH = "**"
_LONGEST = 1024
_TOKEN = re.compile(r"\\(?P<escaped>.)|\[(?P<negation>[!^]?+)(?P<members>\]?+[^\]\[\\]*)\]|(?P<plain>[^\\\[])")


class Pattern(NamedTuple):
    names: tuple[str, ...]
    is_negated: bool = False
    is_for_folders: bool = False


def parse_pattern(text: str) -> Pattern:
    """Raises `ValueError(message, hint)`, also for what Git would pass over, and so would hide nothing."""
    if text.startswith("#"):
        raise ValueError(f"{quoted(text)} is a comment in .gitignore's syntax", "start it with \\# to match a #")
    if len(text) > _LONGEST or re.search("[\0\n]", text):
        raise ValueError(f"a pattern is one line of at most {_LONGEST} characters", "give each its own entry")
    body = re.sub(r"(\\.)| +$", r"\1", text).removeprefix("!")
    path = body.removesuffix("/")
    stated = path.removeprefix("/").split("/")
    if not {"", ".", ".."}.isdisjoint(stated):
        raise ValueError(
            f"the pattern {quoted(text)} has a form that no path can match",
            "write NAME for any depth, or /NAME for the top",
        )
    names = [_normal_name(name, text) for name in (stated if "/" in path else [ANY_DEPTH, *stated])]
    if names[-1] == ANY_DEPTH:
        names.append("*")
    distinct = (name for name, following in zip(names, [*names[1:], ""], strict=True) if not name == following == "**")
    return Pattern(tuple(distinct), text.startswith("!"), body.endswith("/"))


def checked_pattern(text: str) -> str:
    parse_pattern(text)
    return text


def _normal_name(name: str, text: str) -> str:
    if re.fullmatch(r"\*{2,}", name):
        return ANY_DEPTH
    parts, position = [], 0
    while position < len(name):
        if not (token := _TOKEN.match(name, position)):
            hint = "close each [, and use neither \\ nor classes such as [:alpha:] inside it"
            raise ValueError(f"cannot read the pattern {quoted(text)}", hint)
        if escaped := token["escaped"]:
            parts.append(f"[{escaped}]" if escaped in "*?[" else escaped)
        else:
            parts.append(token["plain"] or f"[{'!' if token['negation'] else ''}{token['members']}]")
        position = token.end()
    return "".join(parts)


def with_whole_paths(patterns: Iterable[str], is_top: Callable[[str], bool]) -> tuple[str, ...]:
    """Adds what was meant by a pattern such as /work/.env, which starts with a path of the mount's top.

    It also keeps its meaning in .gitignore's syntax, since the mount may hold a folder named `work`. Raises
    `ValueError(message, hint)` for one that names the top itself.
    """
    meant = []
    for pattern in patterns:
        meant.append(pattern)
        whole = pattern.removeprefix("!")
        sign = pattern.removesuffix(whole)
        if not whole.startswith("/"):
            continue
        path = whole.rstrip(" /")
        if not sign and is_top(path):
            hint = f"leave the mount out; for a folder of that name inside it, write {path}{whole}"
            raise ValueError(f"the pattern {quoted(pattern)} names a whole mount", hint)
        meant += [sign + whole.removeprefix(top) for top in ancestors(path) if top != "/" and is_top(top)]
    return joined_patterns(meant)


def joined_patterns(*lists: Iterable[str]) -> tuple[str, ...]:
    """The last match decides, so only the last of a pattern's repeats counts."""
    patterns = [pattern for each in lists for pattern in each]
    return tuple(reversed(dict.fromkeys(reversed(patterns))))


class Progress(NamedTuple):
    """What is left of a mount's patterns in one of its folders, in their order."""

    patterns: tuple[Pattern, ...]

    @classmethod
    def at_root(cls, texts: Iterable[str]) -> Self:
        return cls(tuple(map(parse_pattern, texts)))

    def hides(self, name: str, is_folder: bool) -> bool:
        for pattern in reversed(self.patterns):
            if (is_folder or not pattern.is_for_folders) and () in _remainders(pattern.names, name):
                return not pattern.is_negated
        return False

    def inside(self, name: str) -> "Progress":
        left = [each._replace(names=rest) for each in self.patterns for rest in _remainders(each.names, name) if rest]
        return Progress(tuple(reversed(dict.fromkeys(reversed(left)))))

    def follow(self, path: str, is_folder: bool = True) -> "Progress | None":
        """To a relative path. None if that is hidden."""
        progress, names = self, [name for name in path.split("/") if name]
        for count, name in enumerate(names, 1):
            if progress.hides(name, is_folder or count < len(names)):
                return None
            progress = progress.inside(name)
        return progress


def _remainders(names: tuple[str, ...], name: str) -> list[tuple[str, ...]]:
    """Like Git, it compares bytes."""
    if names[0] == ANY_DEPTH:
        return [names, *_remainders(names[1:], name)]
    return [names[1:]] if fnmatchcase(os.fsencode(name), names[0].encode(errors="surrogateescape")) else []
