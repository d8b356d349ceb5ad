"""CPU time, taken for the whole machine, so that no helper process or kernel thread of a sandbox escapes it.

What a parent learns from `wait` would not do: it lacks the processes that end with their PID namespace.
"""

import os
import resource
from pathlib import Path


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
