"""The time from starting a sandbox for /bin/true until it has gone."""

import statistics

from ..platforms import Platform
from ..process import start
from ..workspace import Workspace

STARTS = 5


def start_milliseconds(platform: Platform, workspace: Workspace) -> float:
    _start_once(platform)  # Fills the page cache.
    return statistics.median(_start_once(platform) for _ in range(STARTS)) * 1000


def _start_once(platform: Platform) -> float:
    with platform.prepare(["/bin/true"]) as command, start(command) as process:
        return process.finish()
