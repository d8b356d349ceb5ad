"""The caller's side of the probe, which times work from inside a sandbox."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ..cpu import CpuMeter, family_seconds
from ..errors import BenchError
from ..platforms import Platform
from ..process import start


class Timing(NamedTuple):
    operations: int
    seconds: float


def parse_timings(output: str) -> list[Timing]:
    found = re.findall(r"^(\d+) operations in (\d+) ns$", output, re.MULTILINE)
    if not found or found[-1][0] == "0":
        raise BenchError(f"no work was done: {output!r}")
    return [Timing(int(operations), int(nanoseconds) / 1e9) for operations, nanoseconds in found]


def run_probes(
    platform: Platform, commands: Sequence[Sequence[str]], prefix: Sequence[str] = ()
) -> tuple[list[Timing], float]:
    """Gives each command a sandbox and lets all begin together. Returns their timings, and the CPU time of all."""
    with ExitStack() as stack:
        launches = [stack.enter_context(platform.prepare(command)) for command in commands]
        processes = [stack.enter_context(start([*prefix, *launch])) for launch in launches]
        for process in processes:
            process.await_output("ready\n")
        meter = CpuMeter()
        for process in processes:
            process.send(b"\n")
        for process in processes:
            process.await_output(" ns\n")
        cpu_seconds = meter.seconds()
        for process in processes:
            process.finish()
        return [parse_timings(process.output())[-1] for process in processes], cpu_seconds


def run_probe(platform: Platform, command: Sequence[str], prefix: Sequence[str] = ()) -> tuple[Timing, float, str]:
    """Returns the timing, the CPU time of the sandbox's own processes, and what was printed after the timing."""
    with platform.prepare(command) as launch, start([*prefix, *launch]) as process:
        process.await_output("ready\n")
        before = family_seconds(process.pid)
        process.send(b"\n")
        process.await_output(" ns\n")
        cpu_seconds = family_seconds(process.pid) - before
        timed = process.output()
        process.finish()
        return parse_timings(timed)[-1], cpu_seconds, process.output().removeprefix(timed)
