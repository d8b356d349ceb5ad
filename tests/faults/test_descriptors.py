"""The caller's hard limit on open files binds the whole sandbox. Meeting it is an error with that name, or passes."""

import resource
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.faults.remains import assert_nothing_remains
from tests.support.bundles import Sandbox
from tests.support.cgroups import Cgroups
from tests.support.loopback import connect, free_port
from tests.support.process_tree import process_tree
from tests.support.programs import Programs
from tests.support.runner import wait_until
from tests.support.slow import SAMPLED_ENGINES, slow

EXHAUSTED = "Too many open files"
NETWORKS = [
    ("userspace", "proxy"),
    slow("userspace", "stack"),
    slow("userspace", "switch"),
    slow("host", "proxy"),
    slow("host", "switch"),
]
PROGRAMS = Path(__file__).parent / "programs"


def limited_to(count: int, cgroups: Cgroups) -> Callable[[], None]:
    def prepare() -> None:
        cgroups.enter()
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))

    return prepare


@pytest.mark.parametrize("engine", SAMPLED_ENGINES)
@pytest.mark.parametrize("step", [4, slow(1)])
def test_a_start_under_any_limit_works_or_names_it(
    engine: str, step: int, sandbox: Sandbox, cgroups: Cgroups, work: Path
) -> None:
    port = free_port()
    network = {"mode": "proxy", "publish": [f"{port}:8080"]}
    runner = sandbox(engine=engine, network=network, resources={"memory": "256M", "pids": 16})
    statuses = []
    for limit in (*range(5, 90, step), 256):
        ended = runner.run("echo", "ran", preexec_fn=limited_to(limit, cgroups))
        statuses.append(ended.status)
        if ended.status == 0:
            assert ended.stdout == "ran\n"
        else:
            assert ended.status == 125, ended.stderr
            assert EXHAUSTED in ended.stderr
            assert "hint: raise the hard limit on open files" in ended.stderr
        assert_nothing_remains(cgroups, work, port)
    assert (statuses[0], statuses[-1]) == (125, 0)


@pytest.mark.parametrize("engine", SAMPLED_ENGINES)
def test_files_open_again_once_some_are_closed(
    engine: str, sandbox: Sandbox, cgroups: Cgroups, programs: Programs, work: Path
) -> None:
    hoarder = programs.c(PROGRAMS / "hoarder.c")
    ended = sandbox(engine=engine).run(hoarder, preexec_fn=limited_to(128, cgroups))
    first, second = ended.output.splitlines()
    count, _, cause = first.partition(" ")
    assert (cause, second) == (EXHAUSTED, first)
    assert sorted(int(path.read_text()) for path in work.iterdir()) == list(range(int(count)))


@pytest.mark.parametrize(("engine", "mode"), NETWORKS)
def test_clients_beyond_the_limit_cost_no_cpu_and_later_ones_are_served(
    engine: str, mode: str, sandbox: Sandbox, cgroups: Cgroups
) -> None:
    port = free_port()
    runner = sandbox(engine=engine, network={"mode": mode, "publish": [f"{port}:8080"]})
    command = ("redis-server", "--bind", "127.0.0.1", "--port", 8080, "--save", "", "--hz", 1)

    def answers() -> bool:
        with suppress(ConnectionError), connect(port) as client:
            client.sendall(b"PING\r\n")
            return client.recv(16) == b"+PONG\r\n"
        return False

    with runner.start(*command, preexec_fn=limited_to(128, cgroups)) as running:
        running.read_until("Ready to accept connections")
        services = [process for process in process_tree(running.pid) if process.name.startswith("liteshield")]
        with ExitStack() as clients:
            for _ in range(300):
                clients.enter_context(connect(port))
            ticks = [sum(process.activity()[1] for process in services)]

            def rests() -> bool:
                time.sleep(0.3)
                ticks.append(sum(process.activity()[1] for process in services))
                return ticks[-1] == ticks[-2]

            wait_until(rests, "the services rest")
        wait_until(answers, "a client is served")


def test_more_processes_than_core_can_watch_end_the_sandbox(sandbox: Sandbox, cgroups: Cgroups, work: Path) -> None:
    script = "for each in $(seq 128); do sleep 100 & done; wait"
    ended = sandbox(engine="userspace").shell(script, preexec_fn=limited_to(96, cgroups))
    assert ended.status == 125
    assert f"cannot watch a guest process: {EXHAUSTED}" in ended.stderr
    assert_nothing_remains(cgroups, work)
