"""A server's workload with LiteShield in `mode: stack`. The other platforms stay as they are."""

from ..platforms import Platform
from ..platforms.liteshield import LiteShield
from ..workspace import Workspace
from . import Sample, Workload


def over_stack(workload: Workload) -> Workload:
    def measure(platform: Platform, workspace: Workspace) -> Sample:
        return workload(platform.over_stack() if isinstance(platform, LiteShield) else platform, workspace)

    return measure
