"""What a running sandbox uses, services included: from its cgroups if it has any, and otherwise from /proc."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

# In /proc/PID/stat after the name: the times of the process, and of the children that it has waited for.
_TIMES = slice(11, 15)
# For each limit, the files and keys that count how often it was met, in cgroup versions 1 and 2.
_LIMIT_COUNTERS = {
    "memory": (("memory.oom_control", "oom_kill"), ("memory.events", "oom_kill")),
    "cpus": (("cpu.stat", "nr_throttled"),),
    "pids": (("guest/pids.events", "max"),),
}


class Usage(NamedTuple):
    cpu_seconds: float
    memory_bytes: int
    denials: int
    limits_reached: tuple[str, ...] = ()


def measure(launcher: int, cgroups: Sequence[str], denials: int) -> Usage:
    seconds = _counter(cgroups, ("cpuacct.usage", "", 1e-9), ("cpu.stat", "usage_usec", 1e-6))
    memory = _counter(cgroups, ("memory.usage_in_bytes", "", 1), ("memory.current", "", 1))
    processes = _descendants(launcher) if seconds is None or memory is None else []
    if seconds is None:
        fields = (_read(f"/proc/{pid}/stat").rpartition(")")[2].split() for pid in processes)
        seconds = sum(int(ticks) for each in fields for ticks in each[_TIMES]) / os.sysconf("SC_CLK_TCK")
    if memory is None:
        memory = 1024 * sum(map(_kilobytes_of, processes))
    return Usage(seconds, int(memory), denials, limits_reached(cgroups))


def limits_reached(cgroups: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        limit
        for limit, counters in _LIMIT_COUNTERS.items()
        if any(_number(f"{cgroup}/{name}", key) for cgroup in cgroups for name, key in counters)
    )


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _number(path: str, key: str) -> int | None:
    found = re.search(rf"^{key}\s*([0-9]+)", _read(path), re.MULTILINE)
    return int(found[1]) if found else None


def _counter(cgroups: Iterable[str], *sources: tuple[str, str, float]) -> float | None:
    for cgroup in cgroups:
        for name, key, unit in sources:
            if (number := _number(f"{cgroup}/{name}", key)) is not None:
                return number * unit
    return None


def _kilobytes_of(pid: int) -> int:
    """A service shows an ordinary user no proportional size, and most of its pages are its own."""
    return _number(f"/proc/{pid}/smaps_rollup", "Pss:") or _number(f"/proc/{pid}/status", "RssAnon:") or 0


def _descendants(root: int) -> list[int]:
    found = [root]
    for pid in found:
        try:
            threads = os.listdir(f"/proc/{pid}/task")
        except OSError:
            continue
        children = (int(word) for thread in threads for word in _read(f"/proc/{pid}/task/{thread}/children").split())
        found.extend(child for child in children if child not in found)
    return found
