"""Reads the inputs of `profile merge`, and states their union as a policy file that extends what they did."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from liteshield.compiler.planner import compile_policy
from liteshield.policy.layer import Layer
from liteshield.policy.loader import load_layers, load_parents, preset_names
from liteshield.policy.merging import MergedPolicy, merge
from liteshield.policy.models import Policy
from liteshield.policy.mount_models import host_paths
from liteshield.policy.writer import as_layer
from liteshield.profile.restate import relative_path, restate
from liteshield.profile.union import union_of

Amendment = Callable[[MergedPolicy, list[str]], MergedPolicy]
"""Changes the union before it is restated, and adds to the notes."""


class United(NamedTuple):
    policy: Policy
    notes: list[str]
    """One sentence for each conflict, for standard error."""
    header: tuple[str, ...]
    """The comment that opens the first input, unless that is a preset."""


def unite(inputs: Sequence[str | Mapping[str, Any]], output: str, amend: Amendment | None = None) -> United:
    """The union, as it is to be written to the file `output`. Raises `LiteShieldError`.

    An input is a file, a preset, or plain data whose relative sources start from the folder of `output`.
    """
    folder = os.path.dirname(output)
    chains = [_chain(given, folder) for given in inputs]
    notes: list[str] = []
    union = union_of([merge(chain) for chain in chains], notes)
    if amend:
        union = amend(union, notes)
    compile_policy(union)
    parents = _parents(chains, output)
    relative = {
        layer.absolute(path, layer.origin())
        for chain in chains
        for layer in chain
        for mount in layer.policy.filesystem
        for path in host_paths(mount).values()
        if not os.path.isabs(path)
    }
    relative |= {
        layer.absolute(secret.file, layer.origin())
        for chain in chains
        for layer in chain
        for secret in layer.policy.secrets.values()
        if secret.file and not os.path.isabs(secret.file)
    }
    relative |= {
        layer.absolute(rule.ca, layer.origin())
        for chain in chains
        for layer in chain
        for rule in layer.policy.network.http
        if rule.ca and not os.path.isabs(rule.ca)
    }
    extends = [relative_path(name, folder) if os.path.isabs(name) else name for name in parents]
    data = restate(union, extends, merge(load_layers(parents)), folder, relative)
    data["lint"] = {"ignore": list(dict.fromkeys(entry for chain in chains for entry in chain[-1].policy.lint.ignore))}
    first = chains[0][-1]
    return United(as_layer(data).policy, notes, () if first.origin().preset else first.header)


def _chain(given: str | Mapping[str, Any], folder: str) -> list[Layer]:
    if isinstance(given, str):
        return load_layers([given])
    layer = replace(as_layer(given), folder=folder)
    return [*load_parents(layer), layer]


def _parents(chains: Sequence[Sequence[Layer]], output: str) -> list[str]:
    """The presets and the absolute paths that the result extends. None may lead back to `output`."""
    names = []
    for *_, layer in chains:
        if preset := layer.origin().preset:
            names.append(preset)
            continue
        names += [
            name if name in preset_names() else layer.absolute(name, layer.origin()) for name in layer.policy.extends
        ]
    target = os.path.realpath(output)
    return [
        name
        for name in dict.fromkeys(names)
        if all(os.path.realpath(layer.origin().file) != target for layer in load_layers([name]))
    ]
