"""The probe connects to a listener on the host's loopback and closes again, one connection at a time."""

from liteshield.policy.destinations import HOST_NAME

from ..platforms import Platform
from ..platforms.liteshield import LiteShield
from ..ports import LOOPBACK
from ..process import start
from ..workspace import Workspace
from . import Sample
from .timing import run_probes


def connect_nanoseconds(platform: Platform, workspace: Workspace) -> Sample:
    probe, port, host = str(workspace.probe), workspace.ports[0], LOOPBACK
    if isinstance(platform, LiteShield):
        platform, host = platform.reaching(port), HOST_NAME
    with start([probe, "accept", str(port)]) as listener:
        listener.await_output("waiting\n")
        (timing,), cpu_seconds = run_probes(platform, [[probe, "repeat", "connect", host, str(port)]])
        listener.finish()
    return Sample(timing.seconds * 1e9 / timing.operations, cpu_seconds / timing.operations)
