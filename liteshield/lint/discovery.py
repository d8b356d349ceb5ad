"""Finds the policies and compositions in a folder, among whatever other YAML and JSON a repository holds."""

import os
import re
from collections.abc import Iterable, Iterator

from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.composition_models import CompositionFile
from liteshield.policy.document import parse_document
from liteshield.policy.models import Policy
from liteshield.policy.source import read_text

_SUFFIXES = (".yaml", ".yml", ".json")
_VERSION = re.compile(r"""^(?:version|[ \t{]*"version") *:[ \t]*["']?1["']?[ \t]*(?:[,}#]|$)""", re.MULTILINE)
_SECTION = re.compile(r"^(?:extends|command|syscalls|filesystem|network|workloads) *:", re.MULTILINE)
_TELLING_KEYS = ("syscalls", "filesystem")


def find_policies(paths: Iterable[str]) -> list[str]:
    """A path that is no folder is taken as it is. Raises `LiteShieldError` for a folder that holds no policy."""
    found: dict[str, str] = {}
    for path in paths:
        files = list(_walk(path)) if os.path.isdir(path) else [path]
        if not files:
            raise LiteShieldError(
                f"{path} holds no policy", "a policy is a .yaml, .yml or .json file with `version: 1`"
            )
        for file in files:
            found.setdefault(os.path.abspath(file), file)
    return list(found.values())


def _walk(top: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise LiteShieldError(f"cannot list {error.filename}: {error.strerror}", "name the folders that hold policies")

    for folder, folders, names in os.walk(top, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        for name in sorted(names):
            path = os.path.join(folder, name).removeprefix("./")
            if name.endswith(_SUFFIXES) and os.path.isfile(path) and _is_policy(path):
                yield path


def _is_policy(path: str) -> bool:
    origin = Origin.named(path)
    try:
        text = read_text(origin)
    except LiteShieldError:
        # It may be one, and skipping it would pass it. Large JSON is data.
        return not path.endswith(".json")
    versioned = bool(_VERSION.search(text))
    if versioned and _SECTION.search(text):
        return True
    if "version" not in text and not _SECTION.search(text):
        return False
    try:
        document = parse_document(text, origin)
    except LiteShieldError:
        return versioned
    keys = document.value if isinstance(document.value, dict) else {}
    if "workloads" in keys and keys.keys() <= CompositionFile.model_fields.keys():
        return True
    foreign = keys.keys() - Policy.model_fields.keys()
    if "version" in keys and keys["version"].value == "1":
        return len(foreign) <= len(keys) - len(foreign)
    return not foreign and (any(key in keys for key in _TELLING_KEYS) or bool(re.search(r"\bbase\b", text)))
