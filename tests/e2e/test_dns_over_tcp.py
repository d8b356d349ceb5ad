"""The resolver serves TCP as it serves UDP. The name server is in a network namespace of the test's own."""

from collections.abc import Callable
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.loopback import require_ipv6
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.settings import HOST_MODES, OTHER_MODES, SANITISED_MODES

pytestmark = [
    pytest.mark.also_under("kvm", *OTHER_MODES, *HOST_MODES, *SANITISED_MODES),
    pytest.mark.always_under("host-proxy"),
]

NETWORK = {"mode": "proxy", "allow": ["*.example.org:7001"]}


@pytest.fixture
def outside(native: Runner, programs: Programs, sources: Path) -> Runner:
    require_ipv6()
    return native.with_prefix("unshare", "-rnm", "python3", programs.copy(sources / "outside_network.py"))


@pytest.fixture
def inside(outside: Runner, sandbox: Sandbox) -> Runner:
    return outside.with_prefix(*sandbox(network=NETWORK).prefix)


@pytest.fixture
def use_stream(inside: Runner, programs: Programs, sources: Path) -> Callable[[str], list[str]]:
    return lambda case: inside.run("python3", programs.copy(sources / "dns_streams.py"), case).output.split()


@pytest.mark.always_under("kvm", *OTHER_MODES, *HOST_MODES)
@pytest.mark.parametrize("transport", ["+tcp", "+notcp"])
def test_dig_gets_long_answers_whole(inside: Runner, transport: str) -> None:
    questions = ("many.example.org", "TXT", "many.example.org", "A", "forty.example.org", "A")
    lines = inside.run("dig", "+short", "+noedns", transport, *questions).output.splitlines()
    assert lines[:240] == ['"' + f"{number:03}" * 85 + '"' for number in range(240)]
    assert (len({*lines[240:540]}), lines[539], len(lines)) == (300, "192.0.2.2", 580)


@pytest.mark.always_under("kvm", *OTHER_MODES, *HOST_MODES)
def test_the_rules_and_reports_are_those_of_udp(inside: Runner, programs: Programs, sources: Path, work: Path) -> None:
    expected = {
        "a.b.example.org:7001": "192.0.2.2",
        "example.org:7001": "unknown",
        "link.example.org:7001": "ENETUNREACH",
        "loop.example.org:7001": "ENETUNREACH",
    }
    dial = ("python3", programs.copy(sources / "dial.py"), *expected)
    over_udp, over_tcp = (inside.run("env", f"RES_OPTIONS={options}", *dial) for options in ("", "use-vc"))
    assert over_tcp.output.split() == list(expected.values())
    assert 'denied: lookup("example.org") by python3[2]' in over_tcp.stderr
    assert over_tcp.stderr == over_udp.stderr
    assert "example.org" not in (work / "questions").read_text().split()


def test_the_last_address_of_a_long_answer_is_admitted(inside: Runner) -> None:
    script = """
import socket
addresses = socket.gethostbyname_ex("many.example.org")[2]
print(len(addresses), socket.create_connection((addresses[-1], 7001)).recv(100).decode())
"""
    assert inside.run("python3", "-c", script).output.split() == ["300", "192.0.2.2"]


@pytest.mark.parametrize("library", ["glibc", "musl", "go"])
def test_each_resolver_gets_past_a_truncated_answer(
    inside: Runner, programs: Programs, sources: Path, library: str
) -> None:
    if library == "go":
        program = programs.go(sources / "resolve.go")
    else:
        program = programs.c(sources / "resolve.c", toolchain=library)
    assert inside.run(program, "many.example.org").output.startswith(("198.18.", "192.0.2.2"))


@pytest.mark.always_under("kvm", *OTHER_MODES, *HOST_MODES)
def test_queries_that_are_sent_ahead_are_answered_in_order(use_stream: Callable[[str], list[str]]) -> None:
    assert use_stream("ahead") == [*["1:0:240"] * 12, "2:3:0", "3:0:1", "end"]


@pytest.mark.always_under("stack")
@pytest.mark.parametrize(
    ("case", "expected"),
    [
        pytest.param("bytewise", ["1:0:1"], id="a-query-in-pieces"),
        pytest.param("nonsense", ["reset"] * 3, id="what-is-no-query"),
        pytest.param("failing", ["3:2:0", "4:0:1", "2:2:0"], id="a-server-that-fails-midway"),
        pytest.param("many", ["1:0:1"], id="more-connections-than-slots"),
        pytest.param("leaving", ["left"], id="an-exit-with-queries-ahead"),
        pytest.param("idle", ["reset"], id="a-query-that-never-ends", marks=pytest.mark.slow),
    ],
)
def test_a_stream_copes_with(use_stream: Callable[[str], list[str]], case: str, expected: list[str]) -> None:
    assert use_stream(case) == expected


@pytest.mark.always_under("host-switch")
def test_a_workload_can_take_the_port_for_itself(use_stream: Callable[[str], list[str]]) -> None:
    assert use_stream("serving") == ["1:0:1", "own"]


@pytest.mark.not_under("host-switch")
def test_a_published_port_never_leads_to_the_resolver(outside: Runner, sandbox: Sandbox) -> None:
    server = """
import socket
with socket.create_server(("::1", 53), family=socket.AF_INET6) as server:
    print(flush=True)
    server.accept()[0].sendall(b"workload")
"""
    client = """
import socket, subprocess, sys
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as server:
    server.stdout.readline()
    print(socket.create_connection(("127.0.0.1", 5353)).recv(100).decode())
"""
    inside = sandbox(network=NETWORK | {"publish": ["5353:53"]})
    assert outside.run("python3", "-c", client, *inside.prefix, "python3", "-c", server).output == "workload\n"


def test_a_sandbox_with_no_way_out_refuses_the_connection(
    outside: Runner, sandbox: Sandbox, programs: Programs, sources: Path
) -> None:
    result = outside.with_prefix(*sandbox().prefix).run("python3", programs.copy(sources / "dial.py"), "127.0.0.53:53")
    assert result.output == "ECONNREFUSED\n"
