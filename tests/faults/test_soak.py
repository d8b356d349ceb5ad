"""Under load and connection churn, no service of a sandbox grows. `make soak` keeps it up for 20 minutes."""

import itertools
import os
import signal
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.faults.servers import ROUNDS_BETWEEN_CHORES, Load, Nginx, Redis, Server
from tests.support.bundles import Sandbox
from tests.support.identity import needs_root
from tests.support.loopback import free_port
from tests.support.process_tree import process_tree
from tests.support.runner import Runner, Running, wait_until

SECONDS = float(os.environ.get("LITESHIELD_SOAK_SECONDS", "0"))
CPU_SHARE = float(os.environ.get("LITESHIELD_SOAK_CPUS", "0.25"))
LEAST_ROUNDS = 2 * ROUNDS_BETWEEN_CHORES

SHARED_MEMORY = "shared memory KiB"
# Buffers are touched as far as the busiest moment needs, which a short run has not met yet. A long one must be flat.
PRIVATE_SLACK_KIB = 64 if SECONDS >= 600 else 1024

Usage = dict[str, int]


def measure(server: Server, running: Running) -> Usage:
    """What LiteShield's own processes hold. They are not dumpable, so this takes root."""
    server.wait_until_up()  # Fs closes files that were only read when the next request comes.
    usage: Usage = defaultdict(int)
    for process in process_tree(running.pid):
        if process.name.startswith("liteshield"):
            directory = Path(f"/proc/{process.pid}")
            status = dict(line.split(":", 1) for line in (directory / "status").read_text().splitlines())
            usage[f"{process.name} descriptors"] += len(os.listdir(directory / "fd"))
            usage[f"{process.name} private KiB"] += int(status["RssAnon"].split()[0])
            if process.name == "liteshield-keep":
                usage[SHARED_MEMORY] = (directory / "fd/3").stat().st_blocks // 2
    return dict(usage)


def cpu_seconds(sandboxes: list[Running]) -> float:
    """Of this process, of the children that it has waited for, and of the sandboxes with theirs."""
    ticks = 0
    for process in itertools.chain.from_iterable(process_tree(running.pid) for running in sandboxes):
        with suppress(FileNotFoundError, ProcessLookupError):
            fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return sum(os.times()[:4]) + ticks / os.sysconf("SC_CLK_TCK")


def run_rounds(servers: dict[str, tuple[Server, Running]]) -> dict[str, list[Usage]]:
    """Rests after each round, to stay within `CPU_SHARE`, and then measures."""
    history: dict[str, list[Usage]] = {name: [] for name in servers}
    sandboxes = [running for _, running in servers.values()]
    start, cpu_at_start = time.monotonic(), cpu_seconds(sandboxes)
    for number in itertools.count():
        if number >= LEAST_ROUNDS and time.monotonic() - start >= SECONDS:
            break
        for server, running in servers.values():
            server.serve_a_round(running, number)
        if SECONDS:
            time.sleep(max(0, start + (cpu_seconds(sandboxes) - cpu_at_start) / CPU_SHARE - time.monotonic()))
        for name, (server, running) in servers.items():
            history[name].append(measure(server, running))
    return history


def assert_no_growth(server: Server, running: Running, history: list[Usage]) -> None:
    """The first half warms up. The end, once the last connections have closed, may not be above its peak."""
    peak = {key: max(usage[key] for usage in history[: len(history) // 2]) for key in history[0]}
    slack = {key: PRIVATE_SLACK_KIB if "private" in key else 0 for key in peak}
    slack["liteshield-fs descriptors"] = 0 if SECONDS >= 600 else 2  # Its last close may or may not be done.
    slack[SHARED_MEMORY] = peak.get(SHARED_MEMORY, 0) // (10 if SECONDS >= 600 else 1)

    def grown() -> Usage:
        usage = measure(server, running)
        return {key: value - peak[key] for key, value in usage.items() if value > peak[key] + slack[key]}

    with suppress(AssertionError):
        wait_until(lambda: not grown(), "the sandbox settles")
    assert grown() == {}


def print_history(name: str, load: Load, history: list[Usage]) -> None:
    print(f"\n{name}: {len(history)} rounds, {load.requests} requests, {load.connections} connections")
    print(f"{'after each quarter':>32}")
    for key in history[0]:
        print(f"{key:>32}", *(f"{history[len(history) * part // 4 - 1][key]:8}" for part in (1, 2, 3, 4)))


@needs_root
def test_redis_and_nginx_answer_rightly_and_no_service_grows(sandbox: Sandbox, native: Runner) -> None:
    with ExitStack() as stack:
        servers: dict[str, tuple[Server, Running]] = {}
        for kind in (Redis, Nginx):
            server = kind(native, free_port(), Load())
            runner = sandbox(network={"mode": "proxy", "publish": [f"{server.port}:{server.port}"]})
            servers[kind.__name__] = server, stack.enter_context(runner.start(*server.command()))
            server.wait_until_up()
        history = run_rounds(servers)
        for name, (server, _) in servers.items():
            print_history(name, server.load, history[name])
        for name, (server, running) in servers.items():
            assert_no_growth(server, running, history[name])
            running.process.send_signal(signal.SIGTERM)
            ended = running.finish()
            assert ended.status == 0, ended.stderr
            assert "liteshield: error" not in ended.stderr
            assert "nginx: [" not in ended.stderr
