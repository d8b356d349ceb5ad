"""The files of cgroups, in versions 1 and 2. A cgroup is given by its directories, one for each hierarchy."""

import contextlib
import errno
import os
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")

# For each limit, the files and keys that count how often it was met.
_LIMIT_COUNTERS = {
    "memory": (("memory.oom_control", "oom_kill"), ("memory.events", "oom_kill")),
    "cpus": (("cpu.stat", "nr_throttled"),),
    "pids": (("guest/pids.events", "max"),),
}


def is_unified() -> bool:
    return (ROOT / "cgroup.controllers").exists()


def hierarchies() -> list[Path]:
    if is_unified():
        return [ROOT]
    return sorted(each for each in ROOT.glob("*") if not each.is_symlink() and (each / "cgroup.procs").exists())


def make(folder: Path) -> None:
    """It gets what its parent has to give: the controllers under version 2, and the CPUs under version 1."""
    if is_unified():
        # A controller that cannot be handed down shows when a limit needs it.
        for controller in (folder.parent / "cgroup.controllers").read_text().split():
            with contextlib.suppress(OSError):
                (folder.parent / "cgroup.subtree_control").write_text(f"+{controller}")
    folder.mkdir(exist_ok=True)
    for name in () if is_unified() else ("cpuset.cpus", "cpuset.mems"):
        if (folder / name).exists() and not (folder / name).read_text().strip():
            (folder / name).write_text((folder.parent / name).read_text())


def remove(folder: str, deadline: float = 0.0) -> bool:
    """The last processes may take a moment to leave. False if it is still in use at that monotonic time."""
    while _is_busy(folder):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def cpu_seconds(folders: Sequence[str]) -> float | None:
    return _counter(folders, ("cpuacct.usage", "", 1e-9), ("cpu.stat", "usage_usec", 1e-6))


def memory_bytes(folders: Sequence[str]) -> float | None:
    return _counter(folders, ("memory.usage_in_bytes", "", 1), ("memory.current", "", 1))


def limits_reached(folders: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        limit
        for limit, counters in _LIMIT_COUNTERS.items()
        if any(read_number(f"{folder}/{name}", key) for folder in folders for name, key in counters)
    )


def read_number(path: str, key: str) -> int | None:
    """From the line that starts with `key`. The files of /proc have the same form."""
    with contextlib.suppress(OSError):
        if found := re.search(rf"^{key}\s*([0-9]+)", Path(path).read_text(errors="replace"), re.MULTILINE):
            return int(found[1])
    return None


def _counter(folders: Iterable[str], *sources: tuple[str, str, float]) -> float | None:
    for folder in folders:
        for name, key, unit in sources:
            if (number := read_number(f"{folder}/{name}", key)) is not None:
                return number * unit
    return None


def _is_busy(folder: str) -> bool:
    try:
        os.rmdir(folder)
    except OSError as error:
        return error.errno == errno.EBUSY
    return False
