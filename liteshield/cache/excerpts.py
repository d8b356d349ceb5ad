"""Finds where a policy's files spell its private text, so that an entry can hold the places and not the text.

A guest may be able to read the cache's folder. Private is all that a policy passes on without interpreting it: its
variables, its views' contents, its headers, and the words of its command and its plugins.
"""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from liteshield.compiler.gateway import TRUST_VARIABLES
from liteshield.errors import Origin
from liteshield.policy.command import pieces_of, with_gaps
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.mount_models import PluginMount, ViewMount

Excerpt = list[bytes | tuple[int, int]]
"""The pieces of a field. Each is public text, or a start and an end in the policy's files, taken one after another."""

# YAML may put indentation or an escape between any two of these. A NUL stands for a secret in a command's word.
_TOKEN = re.compile(rb"""[^\s\0"'\\/{}]+|.""", re.DOTALL)


def find_excerpts(policy: MergedPolicy, files: Mapping[str, bytes]) -> dict[bytes, Excerpt]:
    """By the text as a plan has it. What its file does not spell out, as in UTF-16, is left out."""
    own = (f"{name}={value}".encode() for name, value in TRUST_VARIABLES.items())
    excerpts: dict[bytes, Excerpt] = {text: [text] for text in own}
    offsets = dict(zip(files, itertools.accumulate(map(len, files.values()), initial=0), strict=False))
    for public, private, origin in _private_texts(policy):
        prefix, text = (each.encode(errors="surrogateescape") for each in (public, private))
        path = str(Path(origin.file))
        if origin.preset:
            excerpts[prefix + text] = [prefix + text]
        elif not origin.is_flag and (found := _locate(text, files[path], offsets[path], origin)) is not None:
            excerpts[prefix + text] = [prefix, *found]
    return excerpts


def _private_texts(policy: MergedPolicy) -> Iterator[tuple[str, str, Origin]]:
    """Each comes after the public start of its field."""
    for name, value in policy.environment.items():
        yield f"{name}=", value, policy.variable_origins[name]
    if origin := policy.command_origin:
        yield from (("", with_gaps(word), origin) for word in policy.command)
    for rule, origin in policy.http:
        yield from (("", piece, origin) for value in rule.headers.values() for piece in pieces_of(value))
    for mount, origin in policy.filesystem.values():
        if isinstance(mount, ViewMount):
            yield "", mount.content or "", origin
        elif isinstance(mount, PluginMount):
            yield os.path.basename(mount.program), "", origin
            yield from (("", word, origin) for word in mount.arguments)


def _locate(text: bytes, file: bytes, offset: int, origin: Origin) -> Excerpt | None:
    """It starts at the text's own entry, because a match in a part that a guest knows would give the text away."""
    position = sum(map(len, file.splitlines(keepends=True)[: origin.line - 1])) + origin.column - 1
    excerpt: Excerpt = []
    for token in _TOKEN.findall(text):
        if (token.isspace() or token == b"\0") and not file.startswith(token, position):
            excerpt.append(token)
            continue
        start = file.find(token, position)
        if start < 0:
            return None
        position = start + len(token)
        if excerpt and isinstance(last := excerpt[-1], tuple) and last[1] == offset + start:
            excerpt[-1] = last[0], offset + position
        else:
            excerpt.append((offset + start, offset + position))
    return excerpt
