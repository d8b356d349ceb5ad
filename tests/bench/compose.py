"""How a composition scales: 10 and 100 idle workloads, up and down. Run `python -m tests.bench.compose` as root.

Then 100 workloads have health checks with the default pauses, a third each by TCP, HTTP and a command.
Memory is the proportional set size of every process, the supervisor and the workloads' own `sleep` included.
The kernel's own memory is not counted. The time of `up` includes starting Python, and the 0.25 s that a workload
without a check must last.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.installation import COMMAND
from tests.support.process_tree import process_tree

from .errors import BenchError
from .scratch import scratch_directory

FEW, MANY = 10, 100
MOST_TIMES_SLOWER = 10
MOST_MEGABYTES = 5
SETTLE_SECONDS = 2
WINDOW_SECONDS = 3
MOST_CHECKING_PERCENT = 2
# By then the pause between checks has grown to its longest, and the window holds two checks of each workload.
CHECKS_SETTLE_SECONDS = 45
CHECKS_WINDOW_SECONDS = 60
CHECKS = ({"tcp": 8000}, {"http": "8000/health"}, {"command": ["test", "-e", "/tmp"]})
SERVER = """
import socket
listener = socket.create_server(("", 8000))
while True:
    with listener.accept()[0] as client:
        if client.recv(4096):
            client.sendall(b"HTTP/1.0 204 No Content\\r\\n\\r\\n")
"""


class Round(NamedTuple):
    up_seconds: float
    down_seconds: float
    megabytes_each: float
    idle_microseconds: float
    """Of CPU time in each second, for all processes together."""


def measure(count: int) -> Round:
    with scratch_directory() as directory:
        workloads = {f"idle-{index}": {"extends": ["base"], "command": ["sleep", "infinity"]} for index in range(count)}
        (directory / "liteshield.yaml").write_text(json.dumps({"version": 1, "name": "bench", "workloads": workloads}))
        try:
            up_seconds, _ = _compose(directory, "up", "-d")
            rows = json.loads(_compose(directory, "ps", "--format", "json")[1])
            if [row["state"] for row in rows] != ["running"] * count:
                raise BenchError(f"not all {count} workloads are running")
            time.sleep(SETTLE_SECONDS)
            tree = process_tree(int(_field(rows[0]["pid"], "status", "PPid")))
            if sum(process.name == "sleep" for process in tree) != count:
                raise BenchError(f"the supervisor does not have {count} programs beneath it")
            pids = [process.pid for process in tree]
            before = _cpu_nanoseconds(pids)
            time.sleep(WINDOW_SECONDS)
            idle = (_cpu_nanoseconds(pids) - before) / 1000 / WINDOW_SECONDS
            megabytes = sum(_field(pid, "smaps_rollup", "Pss") for pid in pids) * 1024 / 1e6
        finally:
            down_seconds, _ = _compose(directory, "down")
        if left := [process.name for process in tree[1:] if process.is_alive()]:
            raise BenchError(f"down left {len(left)} processes, such as {left[0]}")
    return Round(up_seconds, down_seconds, megabytes / count, idle)


def measure_checks() -> float:
    """The percentage of a core that all processes use together, those of the checks' commands included."""
    server = {"extends": ["base"], "command": ["python3", "-Sc", SERVER]}
    workloads = {f"web-{index}": server | {"healthcheck": CHECKS[index % len(CHECKS)]} for index in range(MANY)}
    with scratch_directory() as directory:
        (directory / "liteshield.yaml").write_text(json.dumps({"version": 1, "name": "bench", "workloads": workloads}))
        try:
            _compose(directory, "up", "-d")
            rows = json.loads(_compose(directory, "ps", "--format", "json")[1])
            supervisor = _field(rows[0]["pid"], "status", "PPid")
            time.sleep(CHECKS_SETTLE_SECONDS)
            before = _tree_seconds(supervisor)
            time.sleep(CHECKS_WINDOW_SECONDS)
            percent = 100 * (_tree_seconds(supervisor) - before) / CHECKS_WINDOW_SECONDS
            _compose(directory, "ps", "--check")
        finally:
            _compose(directory, "down")
    return percent


def _compose(directory: Path, *words: str) -> tuple[float, str]:
    began = time.monotonic()
    command = [COMMAND, "compose", "--state-dir", directory / "state", *words]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=600, check=False)
    if result.returncode:
        raise BenchError(f"compose {words[0]} exited with {result.returncode}:\n{result.stderr[-2000:]}")
    return time.monotonic() - began, result.stdout


def _field(pid: int, file: str, key: str) -> int:
    return int(re.findall(rf"^{key}:\s*([0-9]+)", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE)[0])


def _cpu_nanoseconds(pids: list[int]) -> int:
    threads = [thread for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir()]
    if not (total := sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)):
        raise BenchError("this kernel reports no CPU time in /proc/PID/schedstat")
    return total


def _tree_seconds(root: int) -> float:
    """With the children that each process has waited for, whose time /proc has only in ticks."""
    nanoseconds = ticks = 0
    for process in process_tree(root):
        # A check's command may end meanwhile.
        with contextlib.suppress(OSError, BenchError):
            ticks += sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[13:15]))
            nanoseconds += _cpu_nanoseconds([process.pid])
    return nanoseconds / 1e9 + ticks / os.sysconf("SC_CLK_TCK")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.bench.compose", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="how many to take the median of")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be 1 or more")
    if os.geteuid():
        parser.error("only root can read the memory maps of a sandbox's services")
    taken = [(measure(FEW), measure(MANY)) for _ in range(rounds)]
    few, many = (Round(*map(statistics.median, zip(*column, strict=True))) for column in zip(*taken, strict=True))

    print("| workloads | up, s | down, s | memory each, MB | idle CPU, µs/s |\n|---:|---:|---:|---:|---:|")
    for count, figures in ((FEW, few), (MANY, many)):
        print("| {} | {:.2f} | {:.2f} | {:.2f} | {:.0f} |".format(count, *figures))
    slower = (many.up_seconds + many.down_seconds) / (few.up_seconds + few.down_seconds)
    checking = measure_checks()
    verdicts = {
        f"{MANY} take {slower:.1f} times as long as {FEW}, at most {MOST_TIMES_SLOWER}": slower <= MOST_TIMES_SLOWER,
        f"{many.megabytes_each:.2f} MB each, at most {MOST_MEGABYTES}": many.megabytes_each <= MOST_MEGABYTES,
        "no idle CPU": many.idle_microseconds == 0,
        f"{MANY} with health checks use {checking:.2f}% of a core, under {MOST_CHECKING_PERCENT}%": checking
        < MOST_CHECKING_PERCENT,
    }
    print("", *(f"{'met' if holds else 'missed'}: {target}" for target, holds in verdicts.items()), sep="\n")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        sys.exit(f"bench: {error}")
