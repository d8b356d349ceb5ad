"""Presents a run: one file for each format."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..rounds import Result


@dataclass(frozen=True)
class Run:
    results: Sequence[Result]
    platforms: Mapping[str, str]
    """Each column's name and its description."""
    rounds: int

    @property
    def machine(self) -> str:
        model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        processor = model[1] if model else "unknown processor"
        return f"{processor}, {len(os.sched_getaffinity(0))} CPUs, Linux {os.uname().release}"

    @property
    def groups(self) -> dict[str, list[Result]]:
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.group, []).append(result)
        return groups
