"""Redis in the sandbox, driven from outside by redis-benchmark with its default 50 clients."""

import csv
import re

from ..errors import BenchError
from ..platforms import Platform
from ..ports import LOOPBACK, free_port
from ..process import run, start
from ..workspace import Workspace

WARM_UP_REQUESTS = 10_000
REQUESTS = 100_000

# Without -r, redis-benchmark asks for this key literally. Its own values are three bytes too.
KEY = "key:__rand_int__"
VALUE = "abc"


def gets_per_second(platform: Platform, workspace: Workspace) -> float:
    port = free_port()
    server = ["redis-server", "--bind", LOOPBACK, "--port", str(port), "--save", ""]
    server += ["--dir", str(workspace.root)]
    with platform.prepare(server, port) as command, start(command) as process:
        # Nothing is sent until this server, and so no other, is known to hold the port.
        process.await_output("Ready to accept connections")
        _ask(port, "set", KEY, VALUE)
        _benchmark(port, WARM_UP_REQUESTS)
        _ask(port, "config", "resetstat")
        rate = _benchmark(port, REQUESTS)
        _check_served(port)
        _ask(port, "shutdown", "nosave")
        process.finish()
    return rate


def _ask(port: int, *words: str) -> str:
    return run(["redis-cli", "-e", "-h", LOOPBACK, "-p", str(port), *words]).strip()


def _benchmark(port: int, requests: int) -> float:
    address = ["-h", LOOPBACK, "-p", str(port)]
    output = run(["redis-benchmark", *address, "-t", "get", "-n", str(requests), "--csv"])
    for fields in csv.reader(output.splitlines()):
        if fields[:1] == ["GET"]:
            return float(fields[1])
    raise BenchError(f"redis-benchmark printed no rate: {output!r}")


def _check_served(port: int) -> None:
    match = re.search(r"keyspace_hits:(\d+)", _ask(port, "info", "stats"))
    hits = int(match[1]) if match else 0
    if hits < REQUESTS:
        raise BenchError(f"Redis served {hits} of {REQUESTS} requests")
    if (value := _ask(port, "get", KEY)) != VALUE:
        raise BenchError(f"GET returned {value!r} instead of {VALUE!r}")
