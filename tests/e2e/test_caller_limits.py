"""A sandbox starts under the caller's limits on addresses, data and file sizes, and the workload inherits them."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.loopback import connect, receive_all
from tests.support.runner import Runner

MEBIBYTE = 1 << 20
ENGINES = pytest.mark.parametrize("engine", ["userspace", "host"])


def under(runner: Runner, option: str) -> Runner:
    return replace(runner, prefix=("prlimit", option, *runner.prefix))


@ENGINES
@pytest.mark.parametrize(
    "option",
    [
        f"--as={4000 * MEBIBYTE}",
        f"--as={1000 * MEBIBYTE}",
        f"--as={100 * MEBIBYTE}:unlimited",
        f"--data={300 * MEBIBYTE}",
        f"--fsize={300 * MEBIBYTE}",
        f"--fsize={MEBIBYTE}:unlimited",
    ],
)
def test_the_workload_runs_and_sees_the_limit(sandbox: Sandbox, native: Runner, engine: str, option: str) -> None:
    script = "for kind in v d f; do ulimit -S$kind; ulimit -H$kind; done | cat; ulimit -v 90000; ulimit -v | cat"
    assert under(sandbox(engine=engine), option).shell(script).output == under(native, option).shell(script).output


def test_the_host_engine_needs_no_large_file_and_less_data(sandbox: Sandbox) -> None:
    assert (
        under(under(sandbox(engine="host"), f"--fsize={MEBIBYTE}"), f"--data={100 * MEBIBYTE}").run("true").status == 0
    )


@pytest.mark.parametrize(("option", "hint"), [("--fsize", "`ulimit -f`"), ("--data", "`ulimit -d`")])
def test_a_limit_that_is_too_low_is_named(sandbox: Sandbox, option: str, hint: str) -> None:
    result = under(sandbox(), f"{option}={100 * MEBIBYTE}").run("true")
    assert result.status == 125
    assert hint in result.stderr


def test_a_soft_limit_on_addresses_binds_the_program_alone(sandbox: Sandbox) -> None:
    script = "for size in 50M 150M; do dd if=/dev/zero of=/dev/null count=1 bs=$size 2>/dev/null; echo $?; done"
    assert under(sandbox(), f"--as={100 * MEBIBYTE}:unlimited").shell(script).output == "0\n1\n"


FILL = """
import os, signal

def count(make):
    made = []
    try:
        while len(made) < 1000:
            made.append(make())
    except OSError:
        return made

pipes = count(os.pipe)
for number, (_, writer) in enumerate(pipes):
    os.write(writer, b"%d" % number)
assert [int(os.read(reader, 9)) for reader, _ in pipes] == list(range(len(pipes)))
children = count(lambda: os.fork() or signal.pause())
print(len(pipes), len(children))
for child in children:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
"""


def test_a_smaller_sandbox_refuses_what_it_has_no_room_for(sandbox: Sandbox) -> None:
    assert under(sandbox(), f"--as={1000 * MEBIBYTE}").run("python3", "-c", FILL).output == "27 29\n"


@ENGINES
def test_a_smaller_sandbox_serves_a_published_port(
    sandbox: Sandbox, tcp_server: Path, engine: str, host_port: int, guest_port: int
) -> None:
    box = sandbox(engine=engine, network={"mode": "proxy", "publish": [f"{host_port}:{guest_port}"]})
    command = ("python3", tcp_server, "tell_peer", "127.0.0.1", guest_port, 1)
    with under(box, f"--as={1000 * MEBIBYTE}").start(*command) as server:
        server.read_until("ready\n")
        with connect(host_port) as connection:
            assert receive_all(connection).decode() == f"127.0.0.1 {connection.getsockname()[1]}"
