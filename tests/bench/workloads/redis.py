"""Redis in the sandbox, driven from outside, with no pipelining."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager

from ..cpu import CpuMeter
from ..errors import BenchError
from ..platforms import Platform
from ..ports import LOOPBACK
from ..process import run, start
from ..workspace import Workspace
from . import Sample, Workload
from .serving import drive_traffic

WARM_UP_REQUESTS = 5_000
FEWEST_REQUESTS = 15_000

# Without -r, redis-benchmark asks for this key literally. Its own values are three bytes too.
KEY = "key:__rand_int__"
VALUE = "abc"

# The keys and values that traffic.c expects.
STORE_RECORDS = """
    for key = 0, 9999 do
        local name = string.format('%04d', key)
        redis.call('set', name, string.rep('0', 996) .. name)
    end
"""


def gets_per_second(connections: int) -> Workload:
    def measure(platform: Platform, workspace: Workspace) -> Sample:
        with _redis(platform, workspace) as port:
            _ask(port, "set", KEY, VALUE)
            # About a second's worth, on a slow platform as on a fast one.
            requests = max(FEWEST_REQUESTS, int(_benchmark(port, WARM_UP_REQUESTS, 50)))
            _ask(port, "config", "resetstat")
            meter = CpuMeter(without_clients=True)
            sample = Sample(_benchmark(port, requests, connections), meter.seconds() / requests)
            _check_served(port, requests)
        return sample

    return measure


def reads_and_updates_per_second(connections: int) -> Workload:
    def measure(platform: Platform, workspace: Workspace) -> Sample:
        with _redis(platform, workspace) as port:
            _ask(port, "eval", STORE_RECORDS, "0")
            return drive_traffic(workspace, "redis", port, connections)

    return measure


@contextmanager
def _redis(platform: Platform, workspace: Workspace) -> Iterator[int]:
    port = workspace.ports[0]
    server = ["redis-server", "--bind", LOOPBACK, "--port", str(port), "--save", "", "--tcp-backlog", "4096"]
    server += ["--dir", str(workspace.root)]
    with platform.prepare(server, port) as command, start(command) as process:
        # Nothing is sent until this server, and so no other, is known to hold the port.
        process.await_output("Ready to accept connections")
        yield port
        _ask(port, "shutdown", "nosave")
        process.finish()


def _ask(port: int, *words: str) -> str:
    return run(["redis-cli", "-e", "-h", LOOPBACK, "-p", str(port), *words]).strip()


def _benchmark(port: int, requests: int, connections: int) -> float:
    address = ["-h", LOOPBACK, "-p", str(port)]
    output = run(["redis-benchmark", *address, "-t", "get", "-n", str(requests), "-c", str(connections), "--csv"])
    for fields in csv.reader(output.splitlines()):
        if fields[:1] == ["GET"]:
            return float(fields[1])
    raise BenchError(f"redis-benchmark printed no rate: {output!r}")


def _check_served(port: int, requests: int) -> None:
    match = re.search(r"keyspace_hits:(\d+)", _ask(port, "info", "stats"))
    hits = int(match[1]) if match else 0
    if hits < requests:
        raise BenchError(f"Redis served {hits} of {requests} requests")
    if (value := _ask(port, "get", KEY)) != VALUE:
        raise BenchError(f"GET returned {value!r} instead of {VALUE!r}")
