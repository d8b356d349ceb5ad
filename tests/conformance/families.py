"""The conformance programs, their cases, and the ways in which each is run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.support.identity import ORDINARY, ROOT, Identity

SOURCES = Path(__file__).parent / "programs"
HARNESS = SOURCES / "harness.c"
FAMILIES = sorted(source for source in SOURCES.glob("*.c") if source != HARNESS)

_FILE_FAMILIES = {"attributes", "descriptors", "directories", "exec", "file_io", "locks", "paths", "permissions"}
_FILE_FAMILIES |= {"copies", "extended_attributes", "restricted_paths"}


@dataclass(frozen=True)
class Variant:
    patching: bool = True
    access: str = "direct"
    consistency: str = "strict"
    toolchain: str = "glibc"
    identity: Identity = ORDINARY

    def __str__(self) -> str:
        words = (self.access, self.consistency, self.toolchain, self.identity.name)
        unusual = [word for word in words if word not in ("direct", "strict", "glibc", "user")]
        return "-".join([*unusual, "patched" if self.patching else "trapped"])


def cases_of(family: Path) -> list[str]:
    """Read from the source, so that collecting tests compiles nothing."""
    return re.findall(r"^CASE\((\w+)\)", family.read_text(), re.MULTILINE)


def variants_of(family: Path) -> Iterator[Variant]:
    for patching in (True, False):
        yield Variant(patching)
        if family.stem in _FILE_FAMILIES:
            yield Variant(patching, access="delegated")
        if family.stem in _FILE_FAMILIES or family.stem == "shared_mappings":
            yield Variant(patching, consistency="cached")
        if family.stem == "threads":
            yield Variant(patching, toolchain="static")
            yield Variant(patching, toolchain="musl")
    if family.stem != "permissions":
        yield Variant(identity=ROOT)
