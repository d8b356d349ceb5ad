"""What the server workloads share."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..cpu import CpuMeter
from ..platforms import Platform
from ..process import run, start
from ..workspace import Workspace
from . import Sample
from .timing import parse_timings


@contextmanager
def serving(
    platform: Platform, servers: Sequence[Sequence[str]], ready: str, *ports: int, udp: bool = False
) -> Iterator[None]:
    """Runs the servers in one sandbox. Nothing is sent until each has printed `ready`, and so holds its port."""
    launches = "".join(f'{shlex.join(server)} & all="$all $!"; ' for server in servers)
    script = f"{launches} read -r line; kill $all; wait"
    with platform.prepare(["sh", "-c", script], *ports, udp=udp) as command, start(command) as process:
        process.await_output(ready, len(servers))
        yield
        process.finish()


def drive_traffic(workspace: Workspace, protocol: str, port: int, connections: int) -> Sample:
    """Replies a second to the client in traffic/."""
    command = [str(workspace.traffic), protocol, str(port), str(connections)]
    meter = CpuMeter(without_clients=True)
    warm_up, timing = parse_timings(run(command))
    return Sample(timing.operations / timing.seconds, meter.seconds() / (warm_up.operations + timing.operations))
