"""A UDP echo server, and a client outside that counts the packets which come back."""

from ..platforms import Platform
from ..workspace import Workspace
from . import Sample, Workload
from .serving import drive_traffic, serving


def echoes_per_second(connections: int) -> Workload:
    def measure(platform: Platform, workspace: Workspace) -> Sample:
        port = workspace.ports[0]
        with serving(platform, [[str(workspace.traffic), "echo", str(port)]], "listening", port, udp=True):
            return drive_traffic(workspace, "udp", port, connections)

    return measure
