"""Syscall loops, which the probe runs, checks and times from the inside."""

from collections.abc import Callable
from pathlib import Path

from ..platforms import Platform
from ..workspace import Workspace
from . import Sample, Workload
from .timing import run_probes

Subject = Callable[[Workspace], Path]


def small_file(workspace: Workspace) -> Path:
    return workspace.data(64 << 10)


def large_file(workspace: Workspace) -> Path:
    return workspace.data(32 << 20)


def new_file(workspace: Workspace) -> Path:
    path = workspace.root / "written"
    path.unlink(missing_ok=True)
    return path


def missing_file(workspace: Workspace) -> Path:
    return workspace.root / "missing"


def system_file(_: Workspace) -> Path:
    return Path("/usr/include/stdio.h")


def syscall_loop(operation: str, subject: Subject = small_file, crowd: int = 0) -> Workload:
    """Nanoseconds for one of the probe's operations, among `crowd` descriptors, files or processes."""

    def measure(platform: Platform, workspace: Workspace) -> Sample:
        command = [str(workspace.probe), "repeat", operation, str(subject(workspace)), str(crowd)]
        (timing,), cpu_seconds = run_probes(platform, [command])
        return Sample(timing.seconds * 1e9 / timing.operations, cpu_seconds / timing.operations)

    return measure


def lookups_among(files: int) -> Workload:
    return syscall_loop("lookup", lambda workspace: workspace.folder_of(files), files)
