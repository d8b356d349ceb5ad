"""The CPU time that a whole sandbox uses while its program waits for input."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import BenchError
from ..platforms import Platform
from ..process import start
from ..workspace import Workspace
from . import Sample

SETTLE_SECONDS = 0.5
WINDOW_SECONDS = 1.5


def idle_nanoseconds_per_second(platform: Platform, workspace: Workspace) -> Sample:
    # With a port, every service of the sandbox is running.
    with (
        platform.prepare([str(workspace.probe), "idle"], workspace.ports[0]) as command,
        start(command) as process,
    ):
        process.await_output("waiting")
        time.sleep(SETTLE_SECONDS)
        before = _cpu_nanoseconds_by_thread(process.pid)
        time.sleep(WINDOW_SECONDS)
        after = _cpu_nanoseconds_by_thread(process.pid)
        process.finish()
    if not any(before.values()):
        raise BenchError("this kernel reports no CPU time in /proc/PID/schedstat")
    if before.keys() - after.keys():
        raise BenchError("a thread ended during the idle window, and its CPU time is lost")
    return Sample((sum(after.values()) - sum(before.values())) / WINDOW_SECONDS)


def _cpu_nanoseconds_by_thread(root: int) -> dict[int, int]:
    times = {}
    for pid in _tree(root, _parents()):
        for thread in Path(f"/proc/{pid}/task").glob("*"):
            with suppress(FileNotFoundError, ProcessLookupError):
                times[int(thread.name)] = int((thread / "schedstat").read_text().split()[0])
    return times


def _parents() -> dict[int, int]:
    parents = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            after_name = (process / "stat").read_bytes().rpartition(b")")[2]
            parents[int(process.name)] = int(after_name.split()[1])
    return parents


def _tree(root: int, parents: dict[int, int]) -> Iterator[int]:
    yield root
    for pid, parent in parents.items():
        if parent == root:
            yield from _tree(pid, parents)
