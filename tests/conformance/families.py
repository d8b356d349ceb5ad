"""The conformance programs, their cases, and the ways in which each is run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tests.support.identity import ORDINARY, ROOT, Identity

SOURCES = Path(__file__).parent / "programs"
HARNESS = SOURCES / "harness.c"
FAMILIES = sorted(source for source in SOURCES.glob("*.c") if source != HARNESS)

_FILE_FAMILIES = {"attributes", "descriptors", "directories", "exec", "file_io", "locks", "paths", "permissions"}
_FILE_FAMILIES |= {"copies", "extended_attributes", "restricted_paths"}

BACKENDS = ("tmpfs", "overlay", "changes", "ext2", "plugin")
"""What else the working directory can be on. "changes" is an overlay whose upper layer is on the host's disk."""
OWN_VALUES = {
    "by_path.f_type": ("tmpfs", "overlay", "changes", "plugin"),
    # Linux's overlay gives a merged directory one link, as Btrfs does all of them.
    'stat_path(".").st_nlink': ("overlay", "changes"),
}
"""Observations that Linux itself answers differently on these backends than on the host's disk."""
_BACKEND_FAMILIES = _FILE_FAMILIES | {"aio", "fifos", "inotify", "leases", "shared_mappings", "unix_sockets"}
_UNSERVED = {("plugin", "inotify")}
UNSERVED_CASES = {("plugin", "sparse_files_reach_past_four_gibibytes")}
"""A plugin cannot say where its holes are."""
BACKEND_DIFFERENCES = {
    (backend, "a_read_only_descriptor_maps_read_only"): "a private file has one memfd, which can write"
    for backend in ("tmpfs", "overlay")
}
_SAMPLED = {
    "plugin": {"directories", "shared_mappings"},
    "ext2": {"directories", "file_io", "shared_mappings"},
    "tmpfs": {"directories"},
    "overlay": {"directories", "attributes"},
}
_SAMPLED_IN_KVM = {"memory", "registers", "signal_frames"}
KVM_DIFFERENCES = {
    "msync_finds_the_vdso_mapped": "the vDSO lies among the monitor's addresses",
    "status_and_stat_describe_the_process": "KVM adds a thread of its own to each process",
}
"""The cases that `engine: kvm` may fail, and why."""


@dataclass(frozen=True)
class Variant:
    patching: bool = True
    access: str = "direct"
    consistency: str = "strict"
    toolchain: str = "glibc"
    identity: Identity = ORDINARY
    backend: str = "host"
    engine: str = "userspace"
    sanitised: bool = False

    def __str__(self) -> str:
        words = (self.engine, self.backend, self.access, self.consistency, self.toolchain, self.identity.name)
        unusual = [word for word in words if word not in ("userspace", "host", "direct", "strict", "glibc", "user")]
        return "-".join([*["sanitised"] * self.sanitised, *unusual, "patched" if self.patching else "trapped"])


def cases_of(family: Path) -> list[str]:
    """Read from the source, so that collecting tests compiles nothing."""
    return re.findall(r"^CASE\((\w+)\)", family.read_text(), re.MULTILINE)


def _in_each_way(family: Path, patching: bool) -> Iterator[Variant]:
    yield Variant(patching)
    if family.stem in _FILE_FAMILIES:
        yield Variant(patching, access="delegated")
    if family.stem in _FILE_FAMILIES or family.stem == "shared_mappings":
        yield Variant(patching, consistency="cached")
    if family.stem == "threads":
        yield Variant(patching, toolchain="static")
        yield Variant(patching, toolchain="musl")


def sample_of(family: Path) -> Iterator[Variant]:
    """What `make test` runs. How a call enters the runtime has little to do with the mount that serves it."""
    yield from _in_each_way(family, patching=True)
    trapped = _in_each_way(family, patching=False)
    yield from (each for each in trapped if (each.access, each.consistency) == ("direct", "strict"))
    if family.stem != "permissions":
        yield Variant(identity=ROOT)
    yield Variant(sanitised=True)
    if family.stem in _SAMPLED_IN_KVM:
        yield Variant(engine="kvm")
    yield from (Variant(backend=backend) for backend, sampled in _SAMPLED.items() if family.stem in sampled)


def variants_of(family: Path) -> list[Variant]:
    """The sample, also in the kvm engine, and every backend. The sanitised services then repeat them."""
    sample = [*sample_of(family), *_in_each_way(family, patching=False)]
    plain = [*sample, *_on_backends(family)]
    in_kvm = [replace(variant, engine="kvm") for variant in sample]
    # An overlay that keeps its changes is started by the command, which knows only the product's own launcher.
    sanitised = [replace(variant, sanitised=True) for variant in plain if variant.backend != "changes"]
    return list(dict.fromkeys([*plain, *in_kvm, *sanitised]))


def _on_backends(family: Path) -> Iterator[Variant]:
    for backend in BACKENDS:
        if family.stem in _BACKEND_FAMILIES and (backend, family.stem) not in _UNSERVED:
            yield Variant(backend=backend)
            if family.stem != "permissions":
                yield Variant(backend=backend, identity=ROOT)
