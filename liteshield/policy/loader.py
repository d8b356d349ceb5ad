"""Finds the files behind a policy: presets, and whatever `extends` names."""

import functools
import os
import stat
from collections.abc import Iterable

from liteshield import resources
from liteshield.errors import LiteShieldError, Origin, quoted, suggestion
from liteshield.policy.layer import Layer
from liteshield.policy.merging import MergedPolicy, merge
from liteshield.policy.source import read_text
from liteshield.policy.stored_tree import restore
from liteshield.policy.toolchains import with_toolchain
from liteshield.system import host_facts

MAX_FILES = 64


def load_policy(*names: str | os.PathLike[str]) -> MergedPolicy:
    """Reads policy files or presets and merges them in order. Raises `LiteShieldError`."""
    return merge(load_layers(os.fspath(name) for name in names))


def load_layers(names: Iterable[str]) -> list[Layer]:
    """Each file once, after those that it extends. Reading a shared parent again would undo its first child."""
    chain = _Chain()
    for name in names:
        chain.add(name, None)
    return chain.layers


def load_parents(layer: Layer, parsed: dict[Origin, Layer] | None = None) -> list[Layer]:
    """What a layer that is no file of its own extends. Calls that share `parsed` read each file once."""
    chain = _Chain(parsed)
    for index, parent in enumerate(layer.policy.extends):
        chain.add(parent, layer.origin("extends", index))
    return chain.layers


@functools.cache
def preset_names() -> list[str]:
    return sorted(path.stem for path in resources.data("presets").glob("*.yaml"))


class _Chain:
    def __init__(self, parsed: dict[Origin, Layer] | None = None) -> None:
        self._parsed = {} if parsed is None else parsed
        self.layers: list[Layer] = []
        self._seen: set[str] = set()
        self._unfinished: dict[str, str] = {}

    def add(self, name: str, named_at: Origin | None) -> None:
        origin = _resolve(name, named_at)
        identity = host_facts.real_path(origin.file) if host_facts.kind(origin.file) else origin.file
        if identity in self._unfinished:
            cycle = " -> ".join([*self._unfinished.values(), origin.label])
            raise LiteShieldError(f"`extends` goes in a circle: {cycle}", "remove this entry", named_at)
        if identity in self._seen:
            return
        if len(self._seen) == MAX_FILES:
            raise LiteShieldError(f"the `extends` chain has over {MAX_FILES} files", "join some of them", named_at)
        self._seen.add(identity)
        if origin not in self._parsed:
            self._parsed[origin] = (
                _preset(origin) if origin.preset else Layer.from_text(read_text(origin, named_at), origin)
            )
        layer = self._parsed[origin]
        self._unfinished[identity] = origin.label
        for index, parent in enumerate(layer.policy.extends):
            self.add(parent, layer.origin("extends", index))
        del self._unfinished[identity]
        self.layers.append(with_toolchain(layer, self.layers))


@functools.cache
def _preset(origin: Origin) -> Layer:
    """Read once, however many policies are linted."""
    text, stored = read_text(origin), resources.data(f"{origin.preset}.preset.json").read_bytes()
    return Layer.from_document(restore(stored, text, origin), text)


def _resolve(name: str, named_at: Origin | None) -> Origin:
    presets = preset_names()
    if name in presets:
        return Origin.of_preset(name, str(resources.data("presets") / f"{name}.yaml"))
    if named_at is None:
        origin = Origin(name, os.path.basename(name))
    else:
        label = os.path.normpath(os.path.join(os.path.dirname(named_at.label), name))
        origin = Origin(os.path.join(os.path.dirname(named_at.file), name.removeprefix("./")), label)
    if "/" not in name and "." not in name and not host_facts.kind(origin.file):
        hint = suggestion(name, presets) or f"give a file's path, or a preset: {', '.join(presets)}"
        raise LiteShieldError(f"no preset or file is named {quoted(name)}", hint, named_at)
    if named_at and host_facts.kind(origin.file) not in (0, stat.S_IFREG):
        # Opening a FIFO or a terminal could wait for ever.
        raise LiteShieldError(f"{origin.file} is not a regular file", "name a policy file", named_at)
    return origin
