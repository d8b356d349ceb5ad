"""Syscall loops, which probe.c runs, checks and times from the inside."""

import re

from ..errors import BenchError
from ..platforms import Platform
from ..process import run
from ..workspace import Workspace
from . import Workload


def syscall_loop(operation: str) -> Workload:
    """Returns a workload that gives the nanoseconds for one of the probe's operations."""

    def measure(platform: Platform, workspace: Workspace) -> float:
        with platform.prepare([str(workspace.probe), operation, str(workspace.data)]) as command:
            output = run(command)
        match = re.search(r"^(\d+) operations in (\d+) ns$", output, re.MULTILINE)
        if not match:
            raise BenchError(f"the probe printed no result: {output!r}")
        return int(match[2]) / int(match[1])

    return measure
