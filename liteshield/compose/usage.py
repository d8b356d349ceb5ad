"""What sandboxes use, summed over their processes in /proc, the services included."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

# Positions in /proc/PID/stat, counted from the field after the name. The times include those of reaped children.
_PARENT = 1
_TIMES = slice(11, 15)


class Usage(NamedTuple):
    cpu_seconds: float
    memory_bytes: int


def measure(roots: Iterable[int]) -> dict[int, Usage]:
    """For each of the processes that still exists, what it and its descendants use."""
    ticks: dict[int, int] = {}
    children = defaultdict(list)
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            ticks[pid] = sum(map(int, fields[_TIMES]))
            children[int(fields[_PARENT])].append(pid)
    usages = {}
    for root in filter(ticks.__contains__, roots):
        tree = [root]
        for member in tree:
            tree += children.pop(member, ())
        usages[root] = Usage(sum(ticks[pid] for pid in tree) / os.sysconf("SC_CLK_TCK"), sum(map(_memory, tree)))
    return usages


def _memory(pid: int) -> int:
    """The proportional set size. Only root may read that of a service, whose private pages then stand for it."""
    for file, key in (("smaps_rollup", b"Pss"), ("status", b"RssAnon")):
        with contextlib.suppress(OSError):
            if found := re.search(rb"^%b:\s*([0-9]+) kB" % key, Path(f"/proc/{pid}/{file}").read_bytes(), re.MULTILINE):
                return int(found[1]) << 10
    return 0
