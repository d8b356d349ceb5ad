"""The TCP cases under `mode: switch`, with a host socket at both ends of each connection."""

from pathlib import Path

import pytest

from tests.conformance.families import HARNESS, SOURCES, cases_of
from tests.support.bundles import Sandbox
from tests.support.loopback import free_port
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.slow import slow
from tests.support.stage import Stage

OTHER_SETTINGS = ("sanitised", "host-switch", "sanitised-host-switch")
pytestmark = [pytest.mark.switch, pytest.mark.also_under(*OTHER_SETTINGS), pytest.mark.always_under("host-switch")]

DETOUR = Path(__file__).with_name("detour.c")

# The others are about addresses and ports, which the detour changes, or make no connection.
TCP_CASES = """
    a_nonblocking_connect_completes a_half_close_leaves_the_other_direction_open closing_with_unread_data_resets
    a_zero_linger_resets the_second_write_to_a_closed_peer_fails shutdown_wakes_blocked_threads
    receive_flags_peek_wait_and_poll messages_scatter_and_carry_no_address timeouts_end_blocking_calls
    options_are_stored_and_inherited epoll_registered_before_connect_sees_every_edge
    a_full_connection_becomes_writable_again megabytes_cross_in_both_directions sendfile_serves_a_file
    forked_workers_share_a_listener
"""
CASES = [
    *(("tcp", case) for case in TCP_CASES.split()),
    *(("tcp_waits", case) for case in cases_of(SOURCES / "tcp_waits.c")),
]


@pytest.fixture(scope="module")
def host_port() -> int:
    """One for all cases, so that they share a bundle."""
    return free_port()


@pytest.mark.parametrize("patching", ["on", slow("off", marks=[pytest.mark.not_under(*OTHER_SETTINGS)])])
@pytest.mark.parametrize(("family", "case"), CASES)
def test_matches_linux(
    family: str,
    case: str,
    patching: str,
    host_port: int,
    stage: Stage,
    programs: Programs,
    native: Runner,
    sandbox: Sandbox,
) -> None:
    source = SOURCES / f"{family}.c"
    expected = native.run(programs.c(source, HARNESS), case).output
    stage.reset_work(native.identity)
    runner = sandbox(
        network={"mode": "switch", "publish": [f"{host_port}:7000"], "allow": [f"host:{host_port}"]},
        environment={"DETOUR_HOST_PORT": str(host_port)},
    )
    detoured = programs.c(DETOUR, source, HARNESS, name=f"{family}-detoured")
    observed = runner.with_environment(LITESHIELD_PATCHING=patching).run(detoured, case)
    assert observed.output == expected
    assert set(observed.stderr.splitlines()) == {"detour"}
