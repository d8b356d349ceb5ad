"""What a running sandbox uses, services included: from its cgroups if it has any, and otherwise from /proc."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from liteshield.system.cgroups import cpu_seconds, limits_reached, memory_bytes, read_number

# In /proc/PID/stat after the name: the times of the process, and of the children that it has waited for.
_TIMES = slice(11, 15)


class Usage(NamedTuple):
    cpu_seconds: float
    memory_bytes: int
    limits_reached: tuple[str, ...] = ()


def measure(launcher: int, cgroups: Sequence[str]) -> Usage:
    seconds, memory = cpu_seconds(cgroups), memory_bytes(cgroups)
    processes = _descendants(launcher) if seconds is None or memory is None else []
    if seconds is None:
        fields = (_read(f"/proc/{pid}/stat").rpartition(")")[2].split() for pid in processes)
        seconds = sum(int(ticks) for each in fields for ticks in each[_TIMES]) / os.sysconf("SC_CLK_TCK")
    if memory is None:
        memory = 1024 * sum(map(_kilobytes_of, processes))
    return Usage(seconds, int(memory), limits_reached(cgroups))


def _read(path: str | Path) -> str:
    """Not through `Path`, which would intern the ID of each process that is measured."""
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _kilobytes_of(pid: int) -> int:
    """A service shows an ordinary user no proportional size, and most of its pages are its own."""
    return read_number(f"/proc/{pid}/smaps_rollup", "Pss:") or read_number(f"/proc/{pid}/status", "RssAnon:") or 0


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
