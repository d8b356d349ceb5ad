"""Tells a policy or a composition from other YAML and JSON.

A file that is skipped passes, so one with mistakes has to be recognised too: by a section that only a policy has, or
by its keys, also if they are misspelt.
"""

import difflib
import functools
import re
from collections.abc import Mapping

from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.composition_models import CompositionFile
from liteshield.policy.document import Plain, parse_document
from liteshield.policy.loader import preset_names
from liteshield.policy.models import Policy
from liteshield.policy.source import MAX_BYTES, read_text

_FILE_KEYS = {*Policy.model_fields, *CompositionFile.model_fields}
_MOUNT_TYPES = ("host", "tmpfs", "overlay", "image", "ext2", "plugin", "view", "hidden", "proc", "sys", "dev")
_ONE = re.compile(r"v?1(?:\.0)?")

_WORD_BEFORE_COLON = re.compile(r"""(?<![\w-])(\w{3,12})["']?\s{0,8}:""")
_SECTIONS = {"extends", "command", "filesystem", "syscalls", "network", "workloads"}
_PLAIN_VERSION = re.compile(r"^version: 1$", re.MULTILINE)
_PLAIN_SECTION = re.compile(f"^(?:{'|'.join(_SECTIONS)}):", re.MULTILINE)
_TELLING_TEXT = re.compile(
    r"""^(?:version|[ \t{]*"version")\ *:[ \t]*["']?1["']?[ \t]*(?:[,}\#]|$)
      | ^(?:filesystem|syscalls|workloads)\ *: | ^extends\ *:[\s\[-]*base\b
      | "filesystem"\s*:\s*\[ | "(?:syscalls|workloads)"\s*:\s*\{ | "extends"\s*:\s*\[\s*"base"
    """,
    re.MULTILINE | re.VERBOSE,
)


def looks_like_policy(path: str) -> bool:
    origin = Origin.named(path)
    try:
        text = read_text(origin)
    except LiteShieldError:
        return _unreadable_may_be_policy(path)
    # Parsing is slow, and most files need none.
    if _PLAIN_VERSION.search(text) and _PLAIN_SECTION.search(text):
        return True
    if {"version", *_SECTIONS}.isdisjoint(map(_meant, set(_WORD_BEFORE_COLON.findall(text)))):
        return False
    try:
        document = parse_document(text, origin).plain()
    except LiteShieldError:
        return bool(_TELLING_TEXT.search(text))
    return isinstance(document, dict) and (_has_telling_section(_as_meant(document)) or _has_policys_keys(document))


def _unreadable_may_be_policy(path: str) -> bool:
    """For a file that is too large, is not Unicode, or does not open."""
    try:
        with open(path, encoding="ascii", errors="ignore") as file:
            return bool(_TELLING_TEXT.search(file.read(MAX_BYTES).replace("\0", "")))
    except OSError:
        return True


@functools.lru_cache(maxsize=4096)
def _meant(key: str) -> str:
    """The key of a policy that this one is a slip of, or else itself."""
    similar = [known for known in _FILE_KEYS if abs(len(known) - len(key)) <= 2]
    return next(iter(difflib.get_close_matches(key.lower(), similar, n=1, cutoff=0.8)), key)


def _as_meant(section: "Plain | None") -> Mapping[str, Plain]:
    return {_meant(key): value for key, value in section.items()} if isinstance(section, dict) else {}


def _entries(section: "Plain | None") -> list[Plain]:
    """A single value stands for a list of one."""
    return section if isinstance(section, list) else [section or ""]


def _has_telling_section(keys: Mapping[str, Plain]) -> bool:
    syscalls, network, workloads = keys.get("syscalls"), keys.get("network"), keys.get("workloads")
    mounts = [mount for mount in _entries(keys.get("filesystem")) if isinstance(mount, dict)]
    return (
        any("path" in mount and mount.get("type") in _MOUNT_TYPES for mount in mounts)
        or (isinstance(syscalls, dict) and not syscalls.keys().isdisjoint(("allow", "block", "on_violation")))
        or (isinstance(network, dict) and "mode" in network and not network.keys().isdisjoint(("allow", "publish")))
        or (isinstance(workloads, dict) and any(_is_workload(_as_meant(each)) for each in workloads.values()))
    )


def _is_workload(keys: Mapping[str, Plain]) -> bool:
    return _extends_preset(keys) or _has_telling_section(keys)


def _extends_preset(keys: Mapping[str, Plain]) -> bool:
    return any(parent in preset_names() for parent in _entries(keys.get("extends")))


def _has_policys_keys(document: dict[str, Plain]) -> bool:
    """The less that the version and `extends` tell, the more of the other keys have to be a policy's."""
    keys = _as_meant(document)
    own, foreign = len(keys.keys() & _FILE_KEYS), len(keys.keys() - _FILE_KEYS)
    if document.get("version") == "1":
        return foreign <= own or not _SECTIONS.isdisjoint(keys)
    if _extends_preset(keys):
        return foreign < own
    if _ONE.fullmatch(str(keys.get("version"))):
        return foreign == 0 or (foreign < own and not _SECTIONS.isdisjoint(keys))
    extends_file = any(str(parent).endswith((".yaml", ".yml")) for parent in _entries(keys.get("extends")))
    has_section = any(key in keys for key in ("filesystem", "syscalls", "workloads"))
    return foreign == 0 and (extends_file or has_section or isinstance(keys.get("command"), list))
