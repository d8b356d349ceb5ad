"""Answers what a set of mounts shows at a path, and where it shows a path of the host."""

from collections.abc import Iterable

from liteshield.compiler.plan import Mount
from liteshield.system.paths import moved, parent, within


class Tree:
    def __init__(self, mounts: Iterable[Mount]) -> None:
        self.mounts = {mount.path: mount for mount in mounts}

    def covering(self, path: str) -> Mount | None:
        """The mount that `path` is on."""
        while path not in self.mounts and path != "/":
            path = parent(path)
        return self.mounts.get(path)

    def parent(self, mount: Mount) -> Mount | None:
        return None if mount.path == "/" else self.covering(parent(mount.path))

    def exposes(self, mount: Mount, source: str, file: str) -> bool:
        """Whether the host's `file` is reached through `mount`, whose source is really at `source`."""
        if not within(file, source):
            return False
        # A plugin may show its source under any names, so no other mount covers it.
        return mount.type == "plugin" or self.covering(moved(file, source, mount.path)) is mount

    def source(self, path: str) -> str | None:
        """The host's path for `path`, if that is on a host mount or an overlay."""
        mount = self.covering(path)
        return moved(path, mount.path, mount.data) if mount and mount.type in ("host", "overlay") else None
