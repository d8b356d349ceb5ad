"""iperf3 between the platform and the host."""

import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from liteshield.policy.destinations import HOST_NAME

from ..cpu import CpuMeter
from ..errors import BenchError
from ..platforms import Platform, slirp
from ..platforms.liteshield import LiteShield
from ..platforms.native import Native
from ..ports import LOOPBACK
from ..process import Process, start
from ..workspace import Workspace
from . import Sample, Workload
from .serving import serving

# One iperf3 takes at most 128 streams, so more are spread over several.
STREAMS_PER_SERVER = 125


class Transfer(NamedTuple):
    gigabits: float
    began: float
    ended: float


def gigabits_per_second(connections: int) -> Workload:
    """What the servers received, from the first one's first byte to the last one's last. Connecting is left out."""
    count = math.ceil(connections / STREAMS_PER_SERVER)
    streams = connections // count
    # With iperf3's own sizes, a thousand streams would spend the whole run filling gigabytes of socket buffers.
    load = ["-t", "1"] if count == 1 else ["-t", "2", "-P", str(streams), "-l", "16K", "-w", "64K"]

    def measure(platform: Platform, workspace: Workspace) -> Sample:
        ports = workspace.ports[:count]
        # iperf3 keeps each stream's buffer in a temporary file.
        server = ["env", f"TMPDIR={workspace.root}", "iperf3", "-s", "-B", LOOPBACK, "-i", "0", "--forceflush", "-p"]
        client = ["iperf3", "-c", LOOPBACK, *load, "-i", "0", "--json", "-p"]
        with (
            serving(platform, [[*server, str(port)] for port in ports], "Server listening", *ports),
            ThreadPoolExecutor(count) as waiters,
            ExitStack() as stack,
        ):
            meter = CpuMeter(without_clients=True)
            clients = [stack.enter_context(start([*client, str(port)])) for port in ports]
            transfers = list(waiters.map(_await_transfer, clients, [streams] * count))
            cpu_seconds = meter.seconds()
        gigabits = sum(transfer.gigabits for transfer in transfers)
        seconds = max(transfer.ended for transfer in transfers) - min(transfer.began for transfer in transfers)
        return Sample(gigabits / seconds, cpu_seconds / gigabits)

    return measure


def gigabits_sent_per_second(platform: Platform, workspace: Workspace) -> Sample:
    """The client is inside, which is the direction that a rootless container's network makes slow."""
    port, host = workspace.ports[0], slirp.HOST_ADDRESS if isinstance(platform, slirp.Slirp) else LOOPBACK
    if isinstance(platform, LiteShield):
        platform, host = platform.reaching(port), HOST_NAME
    iperf = ["env", f"TMPDIR={workspace.root}", "iperf3", "-i", "0", "-p", str(port)]
    with (
        serving(Native(), [[*iperf, "-s", "-B", LOOPBACK, "--forceflush"]], "Server listening"),
        platform.prepare([*iperf, "-c", host, "-t", "1", "--json"]) as command,
    ):
        meter = CpuMeter()
        with start(command) as client:
            transfer = _await_transfer(client, 1)
        cpu_seconds = meter.seconds()
    return Sample(transfer.gigabits / (transfer.ended - transfer.began), cpu_seconds / transfer.gigabits)


def _await_transfer(client: Process, streams: int) -> Transfer:
    client.finish()
    ended = time.perf_counter()
    try:
        report = json.loads(client.output())
        carried, received = len(report["end"]["streams"]), report["end"]["sum_received"]
    except (ValueError, KeyError) as error:
        raise BenchError(f"iperf3 gave no result: {client.output()[-300:]}") from error
    if "error" in report or carried != streams or not received["bytes"]:
        raise BenchError(f"iperf3 carried {received['bytes']} bytes in {carried} streams: {report.get('error')}")
    return Transfer(received["bytes"] * 8 / 1e9, ended - received["seconds"], ended)
