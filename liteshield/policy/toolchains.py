"""Adds to a preset the installations that the host has, as policies/toolchains.yaml lists them.

A policy file says the same on every host, so it cannot name a home folder or choose among versions.
"""

import functools
import json
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from liteshield import resources
from liteshield.policy.document import Node
from liteshield.policy.layer import Layer
from liteshield.policy.validation import validate
from liteshield.system import host_facts
from liteshield.system.paths import moved, normal, within


@functools.cache
def _table() -> Any:
    return json.loads(resources.data("toolchains.json").read_bytes())


def with_toolchain(layer: Layer, earlier: Sequence[Layer]) -> Layer:
    """It extends the PATH of the presets among the `earlier` layers, so that several can be combined."""
    origin = layer.origin()
    if origin.preset is None or not (places := _table().get(origin.preset)):
        return layer
    shown, hidden = _existing(places["shown"]), _existing(places.get("hidden", ()))
    mounts = [
        {"path": path, "type": "host", "source": path, "consistency": "cached", "optional": "true"} for path in shown
    ]
    mounts += [{"path": path, "type": "tmpfs"} for path in _existing(places.get("private", ()))]
    mounts += [{"path": path, "type": "hidden"} for path in _places_of(hidden, shown)]
    variables = {
        name: usable[0] for name, paths in places.get("variables", {}).items() if (usable := _usable(paths, shown))
    }
    setter = next((each for each in reversed(earlier) if "PATH" in each.policy.environment), None)
    if setter and setter.origin().preset:
        variables["PATH"] = _search_path(places, shown, setter.policy.environment["PATH"])
    document = _extended(layer.document, mounts, variables)
    return Layer(validate(document), document, layer.folder, layer.header)


def _extended(document: Node, mounts: Sequence[object], variables: dict[str, str]) -> Node:
    assert isinstance(document.value, dict)
    origin = document.origin.at(0, 0)
    stated_mounts = document.value.get("filesystem", Node([], origin))
    stated_variables = document.value["environment"]
    added = Node.of(variables, origin)
    assert isinstance(stated_mounts.value, list)
    assert isinstance(stated_variables.value, dict)
    assert isinstance(added.value, dict)
    sections = {
        "filesystem": Node([*stated_mounts.value, *(Node.of(each, origin) for each in mounts)], stated_mounts.origin),
        "environment": Node(stated_variables.value | added.value, origin, stated_variables.keys | added.keys),
    }
    return Node(document.value | sections, document.origin, {"filesystem": origin} | document.keys)


def _search_path(places: Any, shown: Sequence[str], inherited: str) -> str:
    callers = {normal(folder) for folder in os.environ.get("PATH", "").split(":") if folder.startswith("/")}
    first, last = [], []
    for pattern in places["programs"]:
        found = [folder for folder in _usable([pattern], shown) if ":" not in folder]
        chosen = [folder for folder in found if folder in callers or "*" not in pattern]
        first += chosen
        last += [] if chosen else found[-1:]
    return ":".join(dict.fromkeys([*places.get("installed", ()), *first, *inherited.split(":"), *last]))


def _usable(patterns: Iterable[str], shown: Sequence[str]) -> list[str]:
    """Those of which the sandbox sees something."""
    return [
        path
        for path in _existing(patterns)
        if within(path, "/usr") or any(within(path, each) or within(each, path) for each in shown)
    ]


def _places_of(files: Iterable[str], shown: Sequence[str]) -> list[str]:
    """Where the sandbox would see them. A version may be a link to another, to /usr, or to what is not shown."""
    sources = {path: host_facts.real_path(path) for path in ("/usr", *shown)}
    real = dict.fromkeys(map(host_facts.real_path, files))
    return [moved(file, source, path) for file in real for path, source in sources.items() if within(file, source)]


def _existing(patterns: Iterable[str]) -> list[str]:
    """The matches of each pattern, with the highest version last."""
    home = os.path.expanduser("~")
    paths: list[str] = []
    for pattern in patterns:
        top, *names = pattern.split("/")
        if top == "~" and not home.startswith("/"):
            continue
        found = [normal(home) if top == "~" else "/"]
        for name in names:
            found = [os.path.join(folder, each) for folder in found for each in _names_like(name, folder)]
        paths += filter(host_facts.kind, found)
    return paths


def _names_like(pattern: str, folder: str) -> list[str]:
    if "*" not in pattern:
        return [pattern]
    matches = (name for name in host_facts.names_in(folder) if fnmatchcase(name, pattern))
    return sorted(matches, key=lambda name: ([int(number) for number in re.findall("[0-9]+", name)], name))
