"""Writes a policy as short YAML for a person to review. What it writes reads back as the same policy."""

import itertools
import os
import re
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from liteshield.errors import LiteShieldError, Origin, failing_as, printable, quoted
from liteshield.policy.catalogue import catalogue
from liteshield.policy.destinations import Destination
from liteshield.policy.layer import Layer
from liteshield.policy.models import Policy, SyscallEntry
from liteshield.policy.values import PublishedPort, spell_decimal, spell_duration, spell_size

_WIDTH = 100
_CLASSES = {
    ("delegable",): "delegable: served outside the host kernel",
    ("non-delegable",): "non-delegable: passed to the kernel with checked arguments",
    ("delegable", "non-delegable"): "groups of delegable and non-delegable calls",
    ("blocked",): "blocked: only the host engine can allow some of them",
}
# What every YAML parser takes as text, also inside brackets.
_BARE = re.compile(r"(?:[A-Za-z_/]|\.\.?/|--?[A-Za-z])[A-Za-z0-9_./=+-]*|\.\.?")
_RESERVED = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}
# Absent and empty differ for these two.
_KEPT_WHEN_EMPTY = {("command",), ("syscalls", "allow")}


class _Verbatim(str):
    """A number in the spelling that suits it."""


def render_policy(policy: Policy | Mapping[str, Any], header: Iterable[str] = ()) -> str:
    """The YAML text, below one comment for each line of `header`.

    Plain data has the shape of a policy file, needs no `version`, and is checked as a file is: this raises
    `LiteShieldError`. Keys whose value is `None` are left out.
    """
    model = policy if isinstance(policy, Policy) else as_layer(policy).policy
    lines = _comments(header)
    for key, value in _plain(model).items():
        lines.extend(_syscalls(model, value) if key == "syscalls" else _block(key, value, ""))
    return "\n".join(lines) + "\n"


def render_settings(settings: Mapping[str, Any], header: Iterable[str] = ()) -> str:
    """As `render_policy`, for plain data of any shape, which is not checked."""
    lines = [line for key, value in _plain(settings).items() for line in _block(key, value, "")]
    return "\n".join([*_comments(header), *lines]) + "\n"


def _comments(header: Iterable[str]) -> list[str]:
    return [f"# {printable(line)}".rstrip() for line in header]


def as_layer(settings: Mapping[str, Any]) -> Layer:
    """Plain data, in which parts of other policies may stand, checked as a file is."""
    return Layer.from_settings(_plain(settings), Origin.named("the generated policy"))


def write_file(path: str | os.PathLike[str], text: str, keeps_earlier: bool = False) -> str | None:
    """Replaces the file in one step and keeps its mode. A link is followed, and a device or a pipe is written to.

    With `keeps_earlier`, a file that held something else gets a new name beside it, which is returned.
    """
    with failing_as(f"cannot write {os.fspath(path)}", "name a file in a folder that exists and is writable"):
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "w", encoding="utf-8") as file:
                file.write(text)
            return None
        return _replace(os.path.realpath(path), text, keeps_earlier)


def _replace(target: str, text: str, keeps_earlier: bool) -> str | None:
    with tempfile.TemporaryDirectory(prefix=".liteshield-", dir=os.path.dirname(target)) as scratch:
        staged = os.path.join(scratch, "new")
        with open(staged, "x", encoding="utf-8") as file:
            if os.path.exists(target):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(target).st_mode))
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        kept = keep_unless_same(target, text) if keeps_earlier else None
        os.replace(staged, target)
    return kept


def keep_unless_same(path: str, text: str) -> str | None:
    """Before `text` replaces the file. Returns the name under which what it holds is kept."""
    return _keep(path) if _holds_other_than(path, text) else None


def _holds_other_than(path: str, text: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(len(text.encode()) + 1) not in (b"", text.encode())
    except OSError:
        return os.path.exists(path)


def _keep(path: str) -> str:
    """The name is that of `cp --backup=numbered`, and so no search for policies finds it."""
    names = (f"{path}.~{number}~" for number in itertools.count(1))
    while True:
        if os.path.lexists(name := next(names)):
            continue
        try:
            os.link(path, name)
        except FileExistsError:
            continue
        except OSError:
            os.rename(path, name)  # The file system has no hard links, or the file is another user's.
        return name


def _plain(value: Any, location: tuple[str, ...] = ()) -> Any:
    if isinstance(value, BaseModel):
        data = {}
        for key, field in type(value).model_fields.items():
            item = getattr(value, key)
            # A reviewer should not need to know that mounts are read-only by default.
            if item is not None and (item != field.default or key == "mode"):
                data[key] = _number(key, item) if type(item) in (int, float) else _plain(item, (*location, key))
        return {key: item for key, item in data.items() if item not in ([], {}) or (*location, key) in _KEPT_WHEN_EMPTY}
    if isinstance(value, Mapping):
        return {key: _plain(item, (*location, key)) for key, item in value.items() if item is not None}
    if isinstance(value, PublishedPort | Destination):
        return str(value)
    if isinstance(value, list | tuple):
        return [_plain(item, location) for item in value]
    return value if isinstance(value, str | int) else str(value)


def _number(key: str, number: int | float) -> _Verbatim:
    if isinstance(number, float):
        return _Verbatim(spell_decimal(number) if key == "cpus" else spell_duration(number))
    if key in ("size", "memory"):
        return _Verbatim(spell_size(number))
    return _Verbatim(hex(number) if key == "mask" or (key == "value" and number > 255) else number)


def _syscalls(model: Policy, section: Mapping[str, Any]) -> Iterator[str]:
    yield "syscalls:"
    for key, value in section.items():
        if key == "allow" and model.syscalls.allow:
            yield "  allow:"
            yield from _by_class(model.syscalls.allow)
        else:
            yield from _block(key, value, "  ")


def _by_class(entries: Sequence[SyscallEntry]) -> Iterator[str]:
    known = catalogue()
    classes: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for entry in sorted(dict.fromkeys(entries), key=str):
        names = known.expand(entry if isinstance(entry, str) else entry.name)
        classes[tuple(sorted({known.syscalls[name].kind for name in names}))].append(_flow(_plain(entry)))
    for kinds, heading in _CLASSES.items():
        if kinds in classes:
            yield f"    # {heading}"
            yield from (f"    - {entry}" for entry in classes[kinds])


def _block(key: str, value: Any, indent: str) -> Iterator[str]:
    start = f"{indent}{_flow(key)}:"
    if isinstance(value, dict) and value:
        yield start
        for name, item in value.items():
            yield from _block(name, item, indent + "  ")
        return
    line = f"{start} {_flow(value)}"
    if isinstance(value, list) and (len(line) > _WIDTH or any(isinstance(item, dict) for item in value)):
        yield start
        yield from (f"{indent}  - {_flow(item)}" for item in value)
    else:
        yield line


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, _Verbatim | int) or (_BARE.fullmatch(value) and value.lower() not in _RESERVED):
        return str(value)
    if re.search("[\ud800-\udfff]", value):
        raise LiteShieldError(f"{quoted(value)} is not UTF-8, so a policy cannot hold it", "rename it")
    return '"' + "".join(_ESCAPES.get(letter) or printable(letter) for letter in value) + '"'
