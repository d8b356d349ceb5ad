"""A temporary directory that every user can read, since the checkout may be closed to the ordinary one."""

import os
import shutil
import tempfile
from pathlib import Path

from tests.support.identity import Identity


class Stage:
    """`work` keeps one path for the whole run, so that a bundle which mounts it serves many tests."""

    def __init__(self) -> None:
        # Not TMPDIR, which may be private, nor /tmp, which may be noexec and is a tmpfs in the sandbox.
        self.root = Path(tempfile.mkdtemp(prefix="liteshield-tests-", dir="/var/tmp")).resolve()
        self.root.chmod(0o755)
        self.work = self.root / "work"
        self.programs = self.root / "programs"
        self.bundles = self.root / "bundles"
        for directory in (self.work, self.programs, self.bundles):
            directory.mkdir()

    def reset_work(self, owner: Identity) -> Path:
        _remove_tree(self.work)
        self.work.mkdir()
        os.chown(self.work, owner.uid, owner.gid)
        return self.work

    def remove(self) -> None:
        _remove_tree(self.root)


def _remove_tree(root: Path) -> None:
    mount_points = [line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    leaked = [point for point in mount_points if Path(point).is_relative_to(root)]
    assert not leaked, f"mounts were left behind, so {root} stays: {leaked}"
    for parent, directories, _ in os.walk(root):
        for directory in (Path(parent, name) for name in directories):
            if not directory.is_symlink():
                directory.chmod(0o700)
    shutil.rmtree(root)
