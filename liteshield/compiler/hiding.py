"""Answers which of the host's files the `hide` patterns of a plan keep from the workload, through any of its mounts."""

from collections.abc import Iterable
from typing import NamedTuple

from liteshield.compiler.plan import Mount
from liteshield.policy.patterns import Progress
from liteshield.system import host_facts
from liteshield.system.paths import moved, within


class Hiding(NamedTuple):
    """One mount's patterns, with the real path of its source."""

    source: str
    patterns: tuple[str, ...]

    def follow(self, path: str, is_folder: bool = True) -> Progress | None:
        """To a real path within the source. None if that is hidden."""
        return Progress.at_root(self.patterns).follow(moved(path, self.source, "/"), is_folder)

    def hides(self, path: str, is_folder: bool) -> bool:
        return within(path, self.source) and self.follow(path, is_folder) is None

    def overlaps(self, source: str) -> bool:
        return within(source, self.source) or within(self.source, source)


def hiding_of(mount: Mount) -> Hiding:
    return Hiding(host_facts.real_path(mount.data), mount.hide)


def hidings_of(mounts: Iterable[Mount]) -> list[Hiding]:
    return [hiding_of(mount) for mount in mounts if mount.hide]
