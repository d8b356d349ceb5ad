"""Datagrams cross the boundary by published ports and by `/udp` rules, and in no other way."""

import json
import socket
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.loopback import require_ipv6
from tests.support.programs import Programs
from tests.support.runner import TIMEOUT, Runner
from tests.support.settings import HOST_MODES, OTHER_MODES, SANITISED_MODES

pytestmark = pytest.mark.also_under(*OTHER_MODES, *HOST_MODES, *SANITISED_MODES, "kvm")

DENIED = "ENETUNREACH"


@pytest.fixture
def outside(native: Runner, programs: Programs, sources: Path) -> Runner:
    require_ipv6()
    return native.with_prefix("unshare", "-rnm", "python3", programs.copy(sources / "outside_network.py"))


def datagram_socket(host: str = "127.0.0.1") -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    bound.settimeout(TIMEOUT)
    bound.bind((host, 0))
    return bound


@pytest.mark.not_under(*HOST_MODES)
def test_datagrams_leave_only_by_udp_rules(
    outside: Runner, sandbox: Sandbox, programs: Programs, sources: Path
) -> None:
    rules = ["192.0.2.1:7001/udp", "192.0.2.1:7009/udp", "192.0.2.2:7002", "[2001:db8::/32]:7001/udp"]
    rules += ["example.org:7002/udp", "host:7001/udp"]
    expected = {
        "192.0.2.1:7001": "192.0.2.1",
        "[::ffff:192.0.2.1]:7001": "192.0.2.1",
        "[2001:db8::1]:7001": "2001:db8::1",
        "example.org:7002": "192.0.2.200",
        "host.liteshield.internal:7001": "127.0.0.1",
        "192.0.2.1:7009": "ECONNREFUSED",
        "127.0.0.1:7001": "ECONNREFUSED",
        "192.0.2.1:7002": DENIED,
        "192.0.2.2:7002": DENIED,
        "[2001:db8::1]:7002": DENIED,
    }
    inside = outside.with_prefix(*sandbox(network={"mode": "proxy", "allow": rules}).prefix)
    result = inside.run("python3", programs.copy(sources / "send.py"), *expected)
    assert dict(zip(expected, result.output.split(), strict=True)) == expected
    assert 'add "192.0.2.2:7002/udp" to network.allow' in result.stderr
    assert inside.run("python3", programs.copy(sources / "dial.py"), "192.0.2.1:7001").output == f"{DENIED}\n"


def test_an_audited_datagram_becomes_a_rule(cli: Runner, work: Path) -> None:
    with datagram_socket() as server:
        port = server.getsockname()[1]
        send = f"import socket; socket.socket(type=2).sendto(b'last words', ('host.liteshield.internal', {port}))"
        assert cli.run("run", "--audit", "--events", "events", "--", "python3", "-c", send).status == 0
        assert server.recv(100) == b"last words"
    (work / "old.yaml").write_text("version: 1\nextends: [base]\n")
    assert cli.run("profile", "merge", "old.yaml", "--events", "events", "-o", "new.yaml").status == 0
    allowed = json.loads(cli.run("explain", "new.yaml", "--format", "json").output)["network"]["allow"]
    assert [rule["destination"] for rule in allowed] == [f"host:{port}/udp"]


@pytest.mark.parametrize(
    ("published", "reached", "bound", "seen"),
    [
        ("127.0.0.1", "127.0.0.1", "127.0.0.1", "127.0.0.1"),
        ("127.0.0.2", "127.0.0.2", "::", "::ffff:127.0.0.1"),
        ("[::1]", "::1", "::1", "::1"),
        ("[::1]", "::1", "0.0.0.0", "127.0.0.1"),
    ],
)
@pytest.mark.always_under(*OTHER_MODES, *HOST_MODES)
def test_a_published_port_carries_datagrams_both_ways(
    sandbox: Sandbox, programs: Programs, sources: Path, host_port: int, published, reached, bound, seen
) -> None:
    require_ipv6()
    ports = [f"{published}:{host_port}:5000/udp", f"{published}:{host_port}:5000"]
    runner = sandbox(network={"mode": "proxy", "publish": ports})
    with runner.start("python3", programs.copy(sources / "udp_echo.py"), f"{bound}:5000") as server:
        server.read_until("ready\n")
        own = "::1" if ":" in reached else "127.0.0.1"
        with datagram_socket(own) as first, datagram_socket(own) as second:
            for size in (0, 1, 1400, *[65000] * 6):
                for client in (first, second):
                    client.connect((reached, host_port))
                    client.send(b"x" * size)
                    assert client.recv(65536) == f"{seen} ".encode() + b"x" * size
        assert server.finish().stderr == ""


def test_a_published_port_is_no_way_out(outside: Runner, sandbox: Sandbox) -> None:
    script = (
        "import socket; s = socket.socket(type=2); s.bind(('', 5000)); s.settimeout(20)\n"
        "s.connect(('192.0.2.1', 7001)); s.send(b'x'); s.recv(9)"
    )
    runner = sandbox(network={"mode": "proxy", "publish": ["0.0.0.0:5000:5000/udp"]})
    result = outside.with_prefix(*runner.prefix).run("python3", "-c", script)
    assert "Network is unreachable" in result.stderr
    assert "denied: connect(192.0.2.1:7001/udp)" in result.stderr


@pytest.mark.not_under(*HOST_MODES)
def test_udp_lite_has_ports_of_its_own_and_stays_inside(sandbox: Sandbox) -> None:
    """Newer kernels lack it, so there may be nothing to compare with."""
    script = """
import socket
plain, lite = socket.socket(type=2), socket.socket(type=2, proto=136)
for each in plain, lite:
    each.bind(("127.0.0.1", 5000))
lite.setsockopt(136, socket.UDPLITE_RECV_CSCOV, 12)
for coverage in 10, 12:
    lite.setsockopt(136, socket.UDPLITE_SEND_CSCOV, coverage)
    lite.sendto(b"covered to %d" % coverage, ("127.0.0.1", 5000))
plain.sendto(b"plain", ("127.0.0.1", 5000))
print(lite.recv(99), plain.recv(99), flush=True)
lite.sendto(b"x", ("host.liteshield.internal", 9))
"""
    result = sandbox(network={"mode": "proxy", "allow": ["host:1/udp"]}).run("python3", "-c", script)
    assert result.stdout == "b'covered to 12' b'plain'\n"
    assert "does not serve UDP-Lite outside the sandbox" in result.stderr
