"""A server's workload with LiteShield in another network mode. The other platforms stay as they are."""

from ..platforms import Platform
from ..platforms.liteshield import LiteShield
from ..workspace import Workspace
from . import Sample, Workload


def in_mode(mode: str, workload: Workload) -> Workload:
    def measure(platform: Platform, workspace: Workspace) -> Sample:
        return workload(platform.in_mode(mode) if isinstance(platform, LiteShield) else platform, workspace)

    return measure
