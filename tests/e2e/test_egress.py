"""Only what `network.allow` names leaves the sandbox. The outside is a network namespace of the test's own."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.loopback import require_ipv6
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.settings import HOST_MODES, OTHER_MODES, SANITISED_MODES

pytestmark = pytest.mark.also_under(*OTHER_MODES, *HOST_MODES, *SANITISED_MODES)

DENIED = "ENETUNREACH"


@pytest.fixture
def outside(native: Runner, programs: Programs, sources: Path) -> Runner:
    require_ipv6()
    return native.with_prefix("unshare", "-rnm", "python3", programs.copy(sources / "outside_network.py"))


@pytest.fixture
def allowing(outside: Runner, sandbox: Sandbox) -> Callable[..., Runner]:
    return lambda *rules: outside.with_prefix(*sandbox(network={"mode": "proxy", "allow": list(rules)}).prefix)


@pytest.fixture
def dial(programs: Programs, sources: Path) -> Path:
    return programs.copy(sources / "dial.py")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (
            ["192.0.2.1:7001", "192.0.2.1:7009"],
            {
                "192.0.2.1:7001": "192.0.2.1",
                "[::ffff:192.0.2.1]:7001": "192.0.2.1",
                "192.0.2.1:7009": "ECONNREFUSED",
                "192.0.2.1:7002": DENIED,
                "192.0.2.2:7001": DENIED,
                "db.example.org:7001": "unknown",
            },
        ),
        (
            ["192.0.2.0/25:7001-7002", "[2001:db8::/32]:7002"],
            {
                "192.0.2.2:7002": "192.0.2.2",
                "192.0.2.200:7001": DENIED,
                "[2001:db8::1]:7002": "2001:db8::1",
                "[2001:db8::1]:7001": DENIED,
            },
        ),
        (
            ["0.0.0.0/0:7001", "[::/0]:7002"],
            {
                "198.51.100.7:7001": "198.51.100.7",
                "198.51.100.7:7002": DENIED,
                "169.254.9.9:7001": DENIED,
                "host.liteshield.internal:7001": DENIED,
                "127.0.0.1:7001": "ECONNREFUSED",
                "0.0.0.0:7001": "ECONNREFUSED",
                "0.0.0.1:7001": DENIED,
            },
        ),
        (
            ["host:7001", "169.254.9.9:7001"],
            {
                "host.liteshield.internal:7001": "127.0.0.1",
                "host.liteshield.internal:7002": DENIED,
                "169.254.9.9:7001": "169.254.9.9",
            },
        ),
        (
            ["*.example.org:7001", "listed.test:7002"],
            {
                "192.0.2.2:7001": DENIED,
                "A.b.Example.org:7001": "192.0.2.2",
                "[::ffff:192.0.2.2]:7001": "192.0.2.2",
                "a.b.example.org:7002": DENIED,
                "example.org:7001": "unknown",
                "notexample.org:7001": "unknown",
                "missing.example.org:7001": "unknown",
                "link.example.org:7001": DENIED,
                "loop.example.org:7001": DENIED,
                "listed.test:7002": "198.51.100.7",
                "listed.test:7001": DENIED,
            },
        ),
    ],
    ids=["address", "cidr", "everything", "host", "names"],
)
def test_rules_admit_exactly_what_they_name(
    allowing: Callable[..., Runner], dial: Path, rules: list[str], expected: dict[str, str]
) -> None:
    output = allowing(*rules).run("python3", dial, *expected).output
    assert dict(zip(expected, output.splitlines(), strict=True)) == expected


@pytest.mark.not_under(*HOST_MODES)
def test_only_a_named_port_of_the_loopback_leads_to_the_host_and_only_while_it_is_free(
    allowing: Callable[..., Runner], dial: Path
) -> None:
    expected = {
        "127.0.0.1:7001": "127.0.0.1",
        "[::1]:7001": "127.0.0.1",
        "host.liteshield.internal:7001": "127.0.0.1",
        "127.0.0.1:7002": "ECONNREFUSED",
        "127.0.0.1:7009": "ECONNREFUSED",
        "192.0.2.1:7001": DENIED,
    }
    runner = allowing("host-as-localhost:7001", "host-as-localhost:7009", "host:7002")
    assert dict(zip(expected, runner.run("python3", dial, *expected).output.splitlines(), strict=True)) == expected
    own = """import socket
server = socket.create_server(("127.0.0.1", 7001)); server.settimeout(10)
client = socket.create_connection(("127.0.0.1", 7001)); print(server.accept()[1] == client.getsockname())"""
    assert runner.run("python3", "-c", own).output == "True\n"


def test_an_allowed_name_has_its_records_of_every_type_with_their_times_to_live(
    allowing: Callable[..., Runner], programs: Programs, sources: Path, work: Path
) -> None:
    expected = {
        "db.example.org:1": r"status 0, 60 b'\xc0\x00\x02\x01'",
        "db.example.org:15": r"status 0, 86400 b'\x00\n\x04mail\xc0\x0c'",
        "db.example.org:16": r"status 0, 86400 b'\x05hello', 86400 b'\x05again'",
        "_sql._tcp.db.example.org:33": r"status 0, 86400 b'\x00\x01\x00\x02\x1bY\x02db'",
        "twin.example.org:16": "truncated",
        "twin.example.org:16:1232": "status 0" + r", 86400 b'\xc8xxxxxxxx'" * 4,
        "db.example.org:65": "status 0",
        "db.example.org:252": "status 4",
        "_sql._tcp.db.example.org:16": "status 3",
        "_sql._tcp.example.org:33": "status 3",
        "example.org:16": "status 3",
    }
    runner = allowing("db.example.org:7001", "twin.example.org:7001")
    output = runner.run("python3", programs.copy(sources / "ask.py"), *expected).output
    assert dict(zip(expected, output.splitlines(), strict=True)) == expected
    assert {*(work / "questions").read_text().split()} == {
        *("db.example.org", "_sql._tcp.db.example.org", "twin.example.org")
    }


def test_the_hosts_search_domains_complete_only_a_short_name_that_a_rule_spells_out(
    allowing: Callable[..., Runner], dial: Path
) -> None:
    expected = {
        "short:7001": "192.0.2.2",
        "db.example.org:7002": "192.0.2.1",
        "missing.example.org:7001": "unknown",
    }
    runner = allowing("short:7001", "db.example.org:7002", "*.example.org:7001")
    searching = ("env", "LOCALDOMAIN=first.test second.test", "RES_OPTIONS=ndots:5")
    for prefix in ((), searching):
        result = runner.run(*prefix, "python3", dial, *expected)
        output = result.output.replace("2001:db8::1", "192.0.2.1")
        assert result.stderr == ""
        assert dict(zip(expected, output.splitlines(), strict=True)) == expected


@pytest.mark.always_under(*OTHER_MODES, *HOST_MODES)
def test_a_name_that_is_not_allowed_is_never_asked_outside(
    allowing: Callable[..., Runner], dial: Path, work: Path
) -> None:
    result = allowing("db.example.org:7001").run("python3", dial, "example.org:7001", "db.example.org:7002")
    assert set((work / "questions").read_text().split()) == {"db.example.org"}
    assert 'liteshield: denied: lookup("example.org") by python3[2]: network.allow has no rule' in result.stderr
    assert "liteshield: denied: connect(db.example.org:7002) by python3[2]" in result.stderr
    assert 'hint: add "db.example.org:7002" to network.allow' in result.stderr


def test_without_a_network_a_lookup_fails_at_once_and_is_named(outside: Runner, sandbox: Sandbox, dial: Path) -> None:
    result = outside.with_prefix(*sandbox().prefix).run("python3", dial, "db.example.org:7001", "192.0.2.1:7001")
    assert result.output.split() == ["unknown", DENIED]
    assert 'lookup("db.example.org")' in result.stderr
    assert "--allow 192.0.2.1:7001" in result.stderr


@pytest.mark.parametrize("library", ["glibc", "musl", "go"])
def test_each_resolver_works(allowing: Callable[..., Runner], programs: Programs, sources: Path, library: str) -> None:
    if library == "go":
        program = programs.go(sources / "resolve.go")
    else:
        program = programs.c(sources / "resolve.c", toolchain=library)
    output = allowing("db.example.org:1").run(program, "db.example.org", "example.org").output
    assert output.split() == ["192.0.2.1", "unknown"]


@pytest.mark.always_under(*OTHER_MODES, *HOST_MODES)
def test_many_connections_carry_data_both_ways(allowing: Callable[..., Runner]) -> None:
    script = """
import os, socket, threading
for size in [3_000_000] + [100] * 300:
    data = os.urandom(size)
    with socket.create_connection(("192.0.2.1", 7001)) as connection:
        threading.Thread(target=lambda: (connection.sendall(data), connection.shutdown(socket.SHUT_WR))).start()
        assert connection.makefile("rb").read() == b"192.0.2.1\\n" + data
        for thread in threading.enumerate()[1:]: thread.join()
print("intact")
"""
    assert allowing("192.0.2.1:7001").run("python3", "-c", script).output == "intact\n"


def test_an_audit_lets_connections_out_and_records_them(
    outside: Runner, cli: Runner, sources: Path, work: Path
) -> None:
    audited = outside.with_prefix(*cli.prefix).with_environment(**cli.environment)
    script = (sources / "dial.py").read_text()
    targets = ["a.b.example.org:7001", "198.51.100.7:7002", "169.254.9.9:7001"]
    output = audited.run("run", "--audit", "--events", "events", "--", "python3", "-c", script, *targets).output
    assert output.split() == ["192.0.2.2", "198.51.100.7", DENIED]
    counts: dict[tuple[str, bool], int] = {}
    for event in map(json.loads, (work / "events").read_text().splitlines()):
        if event["kind"] == "connect":
            key = (event["target"], event["enforced"])
            counts[key] = counts.get(key, 0) + event["count"]
    assert counts == {(targets[0], False): 2, (targets[1], False): 2, (targets[2], True): 2}


def test_a_denial_names_the_latest_name_of_a_shared_address(allowing: Callable[..., Runner], dial: Path) -> None:
    targets = ["a.b.example.org:7001", "twin.example.org:7001", "a.b.example.org:7002"]
    assert "connect(a.b.example.org:7002)" in allowing("*.example.org:7001").run("python3", dial, *targets).stderr


ASK_FOR_SITES = """
import socket, sys
with socket.create_connection(("a.b.example.org", 7001)) as connection, connection.makefile("rb") as echo:
    echo.readline()
    for site in sys.argv[1:]:
        request = b"PUT / HTTP/1.1\\r\\nHost: %s\\r\\nContent-Length: 99999\\r\\n\\r\\n" % site.encode() + bytes(99999)
        try:
            connection.sendall(request)
            print(echo.read(len(request)) == request)
        except ConnectionError:
            print("reset")
"""


@pytest.mark.not_under("switch", "host-switch")
@pytest.mark.always_under("stack", "host-proxy")
@pytest.mark.parametrize(
    ("rule", "last"),
    [("twin.example.org:7002", "reset"), ("twin.example.org:7001", "True"), ("192.0.2.2:7001", "True")],
)
def test_each_http_request_must_name_an_allowed_site(allowing: Callable[..., Runner], rule: str, last: str) -> None:
    sites = ("a.b.example.org", "192.0.2.2:7001", "twin.example.org")
    result = allowing("a.b.example.org:7001", rule).run("python3", "-c", ASK_FOR_SITES, *sites)
    assert result.output.split() == ["True", "True", last]
    assert ('hint: add "twin.example.org:7001" to network.allow' in result.stderr) == (last == "reset")


def test_an_audit_names_a_site_at_an_allowed_address(outside: Runner, cli: Runner, work: Path) -> None:
    audited = outside.with_prefix(*cli.prefix).with_environment(**cli.environment)
    flags = ("--allow", "a.b.example.org:7001", "--audit", "--events", "events")
    assert audited.run("run", *flags, "python3", "-c", ASK_FOR_SITES, "twin.example.org").output == "True\n"
    events = map(json.loads, (work / "events").read_text().splitlines())
    assert {event["target"] for event in events if event["kind"] == "connect"} == {"twin.example.org:7001"}


@pytest.mark.not_under("host-switch")
@pytest.mark.always_under("host-proxy")
def test_a_client_of_another_machine_never_appears_to_be_on_the_loopback(outside: Runner, sandbox: Sandbox) -> None:
    server = """
import socket
streams = [socket.create_server(("127.0.0.1", 1)), socket.create_server(("::1", 2), family=socket.AF_INET6)]
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("", 1))
datagrams.settimeout(1)
print(flush=True)
for stream in streams * 2:
    print(stream.accept()[1][0])
try:
    print(datagrams.recvfrom(1)[1][0])
except TimeoutError:
    pass
"""
    clients = """
import socket, subprocess, sys
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True) as server:
    server.stdout.readline()
    held = [socket.create_connection((host, port)) for host in ("192.0.2.1", "2001:db8::1") for port in (8001, 8002)]
    socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).sendto(b"x", ("2001:db8::1", 8001))
    print(server.stdout.read())
"""
    ports = ["[::]:8001:1/udp", *(f"{host}:800{port}:{port}" for host in ("0.0.0.0", "[::]") for port in (1, 2))]
    inside = sandbox(network={"mode": "proxy", "publish": ports})
    seen = outside.run("python3", "-c", clients, *inside.prefix, "python3", "-c", server).output.split()
    assert len(seen) >= 4
    assert not [text for text in seen if text == "::1" or text.removeprefix("::ffff:").startswith("127.")]
