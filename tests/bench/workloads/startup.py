"""The time from starting a sandbox for /bin/true until it has gone."""

import statistics

from ..cpu import CpuMeter
from ..platforms import Platform
from ..platforms.liteshield import LiteShield
from ..process import start
from ..workspace import Workspace
from . import Sample

FEWEST_STARTS = 5
FEWEST_SECONDS = 0.3


def start_milliseconds(platform: Platform, _: Workspace) -> Sample:
    _start_once(platform)  # Fills the caches.
    times: list[float] = []
    meter = CpuMeter()
    while len(times) < FEWEST_STARTS or sum(times) < FEWEST_SECONDS:
        times.append(_start_once(platform))
    return Sample(statistics.median(times) * 1000, meter.seconds() / len(times))


def command_start_milliseconds(platform: Platform, workspace: Workspace) -> Sample:
    """The same through `liteshield run`. The other platforms have only one way to start."""
    return start_milliseconds(platform.without_bundle() if isinstance(platform, LiteShield) else platform, workspace)


def _start_once(platform: Platform) -> float:
    with platform.prepare(["/bin/true"]) as command, start(command) as process:
        return process.finish()
