"""CPU time: the whole machine's, which no kernel thread escapes, or one sandbox's, which other work does not disturb.

What a parent learns from `wait` would not do: it lacks the processes that end with their PID namespace.
"""

import os
import resource
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path


def family_seconds(ancestor: int) -> float:
    """Of a process, its living descendants, and the children that any of them has waited for."""
    children: dict[int, list[int]] = defaultdict(list)
    seconds: dict[int, float] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):  # It has just ended.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            waited_for = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
            seconds[pid] = time.clock_gettime(_cpu_clock(pid)) + waited_for
            children[int(fields[1])].append(pid)
    family = [ancestor]
    for pid in family:
        family += children[pid]
    return sum(seconds[pid] for pid in family)


def _cpu_clock(pid: int) -> int:
    """What `clock_getcpuclockid` returns, which Python lacks. It counts nanoseconds, where /proc counts ticks."""
    return ~pid << 3 | 2


def _busy_seconds() -> float:
    user, nice, system, _idle, _waiting, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")


class CpuMeter:
    """Leaves out the benchmark itself and, `without_clients`, the children that it waits for in the meantime."""

    def __init__(self, *, without_clients: bool = False) -> None:
        self._excluded = [resource.RUSAGE_SELF, *[resource.RUSAGE_CHILDREN] * without_clients]
        self._start = self._read()

    def seconds(self) -> float:
        return max(0.0, self._read() - self._start)

    def _read(self) -> float:
        return _busy_seconds() - sum(
            usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, self._excluded)
        )
