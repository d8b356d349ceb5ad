"""A cgroup of a test's own in each hierarchy, of either version, delegated to an identity."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.identity import Identity
from tests.support.runner import wait_until

_ROOT = Path("/sys/fs/cgroup")
_CONTROLLERS = {"memory", "cpu", "pids"}
_ENABLE = " ".join(f"+{name}" for name in _CONTROLLERS)

IS_VERSION_2 = (_ROOT / "cgroup.controllers").exists()


@dataclass(frozen=True)
class Cgroups:
    directories: list[Path]
    """Where a sandbox that is started inside makes its own cgroups."""
    entrances: list[int]
    """The kernel judges a move by who opened the file, so these also work after a change of user."""

    def enter(self, pid: int = 0) -> None:
        """Moves the caller, as a `preexec_fn`, or a process that has one thread."""
        for entrance in self.entrances:
            os.write(entrance, b"%d" % pid)

    def left_behind(self) -> list[Path]:
        return [path for directory in self.directories for path in directory.glob("liteshield-*")]

    def processes(self) -> list[int]:
        found = []
        for folder, _, _ in os.walk(self.directories[0]):
            with suppress(OSError):  # It has just been removed.
                found += Path(folder, "cgroup.procs").read_text().split()
        return sorted({*map(int, found)})

    def are_empty(self) -> bool:
        return not any(path.read_text() for each in self.directories for path in each.rglob("cgroup.procs"))


def _own_cgroups() -> list[tuple[set[str], str]]:
    """The controllers and the path of each."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    return [(set(names.split(",")), path[1:]) for _, names, path in lines]


def _parents_in_version_1() -> list[Path]:
    own = [(names & {*_CONTROLLERS, "cpuacct"}, path) for names, path in _own_cgroups()]
    return [_ROOT / min(names) / path for names, path in own if names]


def _parents_in_version_2() -> list[Path]:
    """A cgroup that holds processes cannot hand controllers down, so this is the nearest one above that does."""
    own = Path(next(path for names, path in _own_cgroups() if names == {""}))
    for path in (own, *own.parents):
        if set((_ROOT / path / "cgroup.subtree_control").read_text().split()) >= _CONTROLLERS:
            return [_ROOT / path]
    with suppress(OSError):
        (_ROOT / "cgroup.subtree_control").write_text(_ENABLE)
        return [_ROOT]
    return []


def _make(directory: Path, identity: Identity) -> Path:
    """Returns the file by which a process enters."""
    directory.mkdir()
    entrance = directory / "tasks"
    if IS_VERSION_2:
        (directory / "cgroup.subtree_control").write_text(_ENABLE)
        (directory / "caller").mkdir()
        entrance = directory / "caller/cgroup.procs"
    for path in (directory, directory / "cgroup.procs", entrance.parent, entrance):
        os.chown(path, identity.uid, identity.gid)
    return entrance


@contextmanager
def delegated(identity: Identity) -> Iterator[Cgroups]:
    parents = _parents_in_version_2() if IS_VERSION_2 else _parents_in_version_1()
    if not parents or not all(os.access(path, os.W_OK) for path in parents):
        pytest.skip("this user cannot make cgroups with the memory, cpu and pids controllers")
    name = f"test-{secrets.token_hex(8)}"
    directories = [parent / name for parent in parents]
    with ExitStack() as files:
        entrances = [files.enter_context(_make(each, identity).open("wb")).fileno() for each in directories]
        cgroups = Cgroups(directories, entrances)
        try:
            yield cgroups
        finally:
            wait_until(cgroups.are_empty, "the test's cgroups are empty")
            for directory in directories:
                for folder, _, _ in os.walk(directory, topdown=False):
                    os.rmdir(folder)
