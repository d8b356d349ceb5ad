"""Socket conformance, in a sandbox whose net service runs lwIP."""

import pytest

from tests.conformance.families import HARNESS, SOURCES, cases_of
from tests.support.bundles import Sandbox
from tests.support.loopback import free_port
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.stage import Stage

SKIPPED = 77
FAMILIES = ("tcp", "udp", "unix_sockets", "socket_pairs", "polling", "epoll")
CASES = [(family, case) for family in FAMILIES for case in cases_of(SOURCES / f"{family}.c")]


@pytest.fixture(scope="module")
def network() -> dict[str, object]:
    return {"mode": "stack", "publish": [f"{free_port()}:1"]}


@pytest.mark.parametrize(("family", "case"), CASES)
def test_matches_linux(
    family: str, case: str, network: object, stage: Stage, programs: Programs, native: Runner, sandbox: Sandbox
) -> None:
    program = programs.c(SOURCES / f"{family}.c", HARNESS)
    expected = native.run(program, case)
    if expected.status == SKIPPED:
        pytest.skip(f"the host lacks {expected.stdout.strip()}")
    stage.reset_work(native.identity)
    assert sandbox(network=network).run(program, case).output == expected.output
