"""Finds what a sandbox has said and left behind."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from tests.support.cgroups import Cgroups
from tests.support.runner import Result, wait_until


def errors_in(result: Result) -> list[str]:
    prefix = "liteshield: error: "
    return [line.removeprefix(prefix) for line in result.stderr.splitlines() if line.startswith(prefix)]


def next_record(printed: str, first: int) -> int:
    """The number after the last that `records` has acknowledged, or if it has printed none, its first."""
    numbers = printed.split("\n")[:-1]
    return int(numbers[-1]) + 1 if numbers else first


def descendants(pid: int) -> list[tuple[int, str]]:
    """With their names, parents first. Quick enough to catch a sandbox while it starts."""
    with suppress(FileNotFoundError, ProcessLookupError):
        name = Path(f"/proc/{pid}/comm").read_text().strip()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [(pid, name), *(each for child in children for each in descendants(int(child)))]
    return []


def assert_nothing_remains(cgroups: Cgroups, folder: Path, port: int | None = None) -> None:
    """The sandbox was started in `cgroups`, so any process of it is there, whoever its parent is by now."""

    def are_empty() -> bool:
        with suppress(OSError):  # A cgroup went away as it was read.
            return cgroups.are_empty()
        return False

    wait_until(are_empty, "every process has gone")
    assert cgroups.left_behind() == [], "cgroups remain"
    assert os.fspath(folder) not in Path("/proc/self/mountinfo").read_text(), "mounts remain"
    if port:
        socket.create_server(("127.0.0.1", port)).close()
