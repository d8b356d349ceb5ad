"""Gives a test the markers of the features that its folder, fixtures and parameters show, so that `-m` finds it."""

from collections.abc import Iterator
from pathlib import Path

import pytest

_TESTS = Path(__file__).parents[1]

_BY_FOLDER = {
    "amd_v": "kvm",
    "compose": "compose",
    "conformance": "conformance",
    "containers": "containers",
    "docs": "manual",
    "faults": "faults",
    "fleet": "fleet",
    "host": "host_engine",
    "images": "images",
    "recording": "recording",
    "sanitised": "sanitised",
    "services": "services",
    "stack": "stack",
    "unit": "unit",
    "volumes": "volumes",
}
_BY_PARAMETER = {
    ("engine", "host"): "host_engine",
    ("engine", "kvm"): "kvm",
    ("mode", "stack"): "stack",
    ("mode", "switch"): "switch",
    ("backend", "ext2"): "volumes",
    ("sanitised", True): "sanitised",
}


def features_of(item: pytest.Item) -> Iterator[str]:
    """A parameter counts by its own name, or by the name of one of its fields."""
    yield from (_BY_FOLDER[folder] for folder in item.path.relative_to(_TESTS).parts if folder in _BY_FOLDER)
    if "cgroups" in item.fixturenames:
        yield "limits"
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    for (name, value), feature in _BY_PARAMETER.items():
        if parameters.get(name) == value or any(getattr(each, name, None) == value for each in parameters.values()):
            yield feature
