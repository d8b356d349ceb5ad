"""A cgroup of a test's own in each hierarchy, beneath the test run's, delegated to an identity."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.identity import Identity
from tests.support.runner import wait_until

_ROOT = Path("/sys/fs/cgroup")
_CONTROLLERS = ("memory", "cpu", "cpuacct", "pids")


@dataclass(frozen=True)
class Cgroups:
    directories: list[Path]

    def enter(self) -> None:
        """For `preexec_fn`, which runs after the change of user."""
        for directory in self.directories:
            (directory / ("tasks" if (directory / "tasks").exists() else "cgroup.procs")).write_text("0")

    def left_behind(self) -> list[Path]:
        return [path for directory in self.directories for path in directory.glob("liteshield-*")]

    def are_empty(self) -> bool:
        return not any(path.read_text() for each in self.directories for path in each.rglob("cgroup.procs"))


def _own_cgroups() -> list[Path]:
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = [_ROOT / names / path[1:] for _, names, path in lines if set(names.split(",")) & set(_CONTROLLERS)]
    if not own:
        pytest.skip("this host has no cgroups of version 1; `make test-cgroup2` covers version 2")
    if not all(os.access(path, os.W_OK) for path in own):
        pytest.skip("this user cannot make cgroups")
    return own


@contextmanager
def delegated(identity: Identity) -> Iterator[Cgroups]:
    name = f"test-{secrets.token_hex(8)}"
    cgroups = Cgroups([own / name for own in _own_cgroups()])
    for directory in cgroups.directories:
        directory.mkdir()
        for path in (directory, directory / "tasks", directory / "cgroup.procs"):
            os.chown(path, identity.uid, identity.gid)
    try:
        yield cgroups
    finally:
        wait_until(cgroups.are_empty, "the test's cgroups are empty")
        for directory in cgroups.directories:
            for folder, _, _ in os.walk(directory, topdown=False):
                os.rmdir(folder)
