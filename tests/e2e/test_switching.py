"""The outside network of processes with real sockets: under `engine: host`, and in containers.

The outside is a network namespace of the test's own.
"""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.containers import write_bundle
from tests.support.loopback import require_ipv6
from tests.support.programs import Programs
from tests.support.runner import Result, Runner, Word, wait_until
from tests.support.slow import slow

pytestmark = [pytest.mark.switch, pytest.mark.host_engine, pytest.mark.also_under("sanitised")]

PATIENCE = 600
RUNTIMES = ("crun", "runc")
NOT_SANITISED = pytest.mark.not_under("sanitised")
CRUN = pytest.param("crun", marks=[pytest.mark.containers, NOT_SANITISED])
RUNC = slow("runc", marks=CRUN.marks)
CONNECTS = (2000, slow(100_000, marks=[NOT_SANITISED]))
NAMESPACES = ("user", "mount", "pid", "network")
REDIS_POLICY = Path(__file__).parents[2] / "examples" / "redis.yaml"
NETWORK = {
    "publish": ["18080:8080"],
    "allow": [
        *("192.0.2.1:7001-7003", "192.0.2.1:7009", "192.0.2.99:7001", "[2001:db8::1]:7001", "host:7001"),
        "example.org:7002/udp",
    ],
}
CHECKS = [
    "options_survive",
    "a_listeners_options_reach_its_clients",
    "flags_and_duplicates_survive",
    "epoll_registrations_survive",
    "names_are_the_workloads",
    "a_connect_need_not_block",
    "a_socket_takes_no_second_address",
    "a_refused_socket_can_try_again",
    "a_slow_connect_keeps_its_timeout_and_takes_signals",
    "a_published_listener_is_on_the_loopback",
    "datagrams_and_names_work",
    "unix_sockets_work_among_threads",
    "a_slow_connect_stalls_nothing",
]

Run = Callable[..., Result]


@pytest.fixture
def outside(native: Runner, programs: Programs, sources: Path) -> Runner:
    require_ipv6()
    world, listeners = (programs.copy(sources / name) for name in ("outside_network.py", "race_targets.py"))
    isolated = ("unshare", "-rnm", "--pid", "--fork", "--kill-child", "--mount-proc")
    return native.with_prefix(*isolated, "python3", world, "python3", listeners)


@pytest.fixture
def races(programs: Programs, sources: Path) -> Path:
    return programs.c(sources / "connect_races.c")


@pytest.fixture
def container(
    outside: Runner, native: Runner, cli: Runner, programs: Programs, sources: Path, work: Path
) -> Callable[..., Runner]:
    script = programs.copy(sources / "container.sh")

    def make(runtime: str, policy: str, *command: Word, namespaces: tuple[str, ...] = NAMESPACES) -> Runner:
        (work / "policy.yaml").write_text(policy)
        exported = cli.run("profile", "export", "policy.yaml", "--to", "oci", "--listener", "switch.socket").output
        assert native.run("mkdir", "root").status == 0
        write_bundle(work, json.loads(exported), command, script.parent, namespaces=namespaces)
        switch = (*cli.prefix, "switch", "-p", "policy.yaml", "--events", "events")
        return outside.with_environment(**cli.environment).with_prefix("sh", script, runtime, *switch)

    return make


@pytest.fixture
def run(way: str, outside: Runner, sandbox: Sandbox, container: Callable[..., Runner]) -> Run:
    """`way` is a network mode of the host engine, or a container runtime."""

    def in_sandbox(*command: Word) -> Result:
        inside = sandbox(engine="host", network={"mode": way, **NETWORK})
        return outside.with_prefix(*inside.prefix).run(*command, timeout=PATIENCE)

    def in_container(*command: Word) -> Result:
        policy = json.dumps({"version": 1, "network": {"mode": "switch", **NETWORK}})
        return container(way, policy, *command).run(timeout=PATIENCE)

    return in_container if way in RUNTIMES else in_sandbox


def facts(result: Result) -> dict[str, str]:
    return dict(line.split() for line in result.output.splitlines())


def clients(work: Path) -> list[int]:
    """Those of the allowed listener and of the forbidden one."""
    return list(map(int, (work / "clients").read_text().split()))


@pytest.mark.parametrize("way", ["proxy", "switch", CRUN, RUNC])
def test_sockets_behave_as_if_nothing_stood_between(run: Run, way: str, programs: Programs, sources: Path) -> None:
    checks = CHECKS if way == "proxy" else ["no_socket_of_the_host_joins_a_group", *CHECKS]
    result = run("python3", programs.copy(sources / "switched_sockets.py"), *checks)
    assert result.output == "passed\n"
    assert "denied: connect(192.0.2.2:7001) by python3[" in result.stderr
    assert 'denied: lookup("notexample.org") by python3[' in result.stderr


@pytest.mark.parametrize("way", [CRUN, RUNC])
def test_a_container_resolves_over_tcp(run: Run) -> None:
    result = run("dig", "+tcp", "+short", "example.org", "notexample.org")
    assert result.output == "192.0.2.200\n"
    assert 'denied: lookup("notexample.org")' in result.stderr


@pytest.mark.parametrize("connects", CONNECTS)
@pytest.mark.parametrize("way", ["proxy", "switch", slow("crun", marks=CRUN.marks), RUNC])
def test_rewriting_the_address_never_reaches_a_forbidden_listener(
    run: Run, races: Path, work: Path, connects: int
) -> None:
    seen = facts(run(races, "address", connects))
    allowed, forbidden = clients(work)
    assert forbidden == 0
    assert allowed > 0
    assert int(seen["denied"]) > 0


@pytest.mark.parametrize("connects", CONNECTS)
@pytest.mark.parametrize("other", ["unix", slow("descriptor")])
@pytest.mark.parametrize("way", ["switch", CRUN, RUNC])
def test_swapping_the_descriptor_never_reaches_a_forbidden_listener(
    run: Run, races: Path, work: Path, other: str, connects: int
) -> None:
    seen = facts(run(races, other, connects))
    assert clients(work) == [1, 0]
    assert seen["listens"] == "0"
    assert int(seen["denied"]) > 0
    assert int(seen["others"]) > 0


@pytest.mark.parametrize("way", ["switch", CRUN, RUNC])
def test_a_socket_of_the_host_cannot_be_aimed_again(run: Run, races: Path, work: Path) -> None:
    seen = facts(run(races, "aim"))
    assert [seen.pop(call) for call in ("connect", "listen", "bind")] == ["ENETUNREACH", "EINVAL", "EINVAL"]
    assert set(seen.values()) <= {"EPERM", "ENOSYS", "EOPNOTSUPP", "ENOPROTOOPT"}
    assert len(seen) == 10
    assert clients(work) == [1, 0]


@pytest.mark.parametrize("connects", CONNECTS)
@pytest.mark.parametrize("way", ["switch", slow("proxy"), slow("crun", marks=CRUN.marks), RUNC])
def test_signals_fail_no_connect(run: Run, races: Path, connects: int) -> None:
    result = run(races, "signals", connects // 4)
    assert facts(result) == {"failures": "0"}, Counter(result.stderr.splitlines())


@pytest.mark.parametrize("runtime", [CRUN, RUNC])
def test_a_rootless_container_serves_redis(container: Callable[..., Runner], native: Runner, runtime: str) -> None:
    policy = REDIS_POLICY.read_text().replace("mode: proxy", "mode: switch")
    with container(runtime, policy, "redis-server", "--save", "").start() as server:
        server.read_until("eady to accept connections")
        child = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()[0]
        outside = native.with_prefix("nsenter", "--preserve-credentials", "-U", "-n", "-t", child)
        assert outside.run("redis-cli", "-p", 16379, "set", "greeting", "hello").output == "OK\n"
        assert outside.run("redis-cli", "-p", 16379, "get", "greeting").output == "hello\n"
        wait_until(lambda: "redis-server" in outside.run("ss", "-Hltp", "sport = 16379").output, "Redis holds the port")
        assert outside.run("redis-cli", "-p", 16379, "shutdown").output == ""
        result = server.finish()
    assert (result.status, result.stderr.splitlines()[1:]) == (0, ['liteshield: serving container "test"'])


def test_a_container_on_the_hosts_network_is_refused(container: Callable[..., Runner]) -> None:
    script = "import socket; socket.socket().connect(('192.0.2.1', 7001))"
    result = container("crun", "version: 1", "python3", "-c", script, namespaces=("user", "mount", "pid")).run()
    assert 'container "test" is on the host\'s network' in result.stderr
    assert "Function not implemented" in result.stderr


@pytest.mark.parametrize("mode", ["proxy", "switch"])
def test_a_server_sees_a_client_of_another_machine_as_it_is(
    outside: Runner, sandbox: Sandbox, programs: Programs, sources: Path, mode: str
) -> None:
    ports = ["0.0.0.0:18080:8080", "0.0.0.0:18080:8080/udp"]
    inside = sandbox(engine="host", network={"mode": mode, "publish": ports})
    output = outside.run("python3", programs.copy(sources / "remote_clients.py"), *inside.prefix).output
    assert output.splitlines() == ["('198.51.100.7', 4321)"] * 2


@pytest.mark.containers
def test_podman_serves_redis_and_executes_beside_it(
    outside: Runner, cli: Runner, programs: Programs, sources: Path, work: Path
) -> None:
    network = {"mode": "switch", "publish": ["18080:6379"], "allow": ["db.example.org:7001"]}
    (work / "policy.yaml").write_text(json.dumps({"version": 1, "network": network}))
    export = ("profile", "export", "policy.yaml", "--to", "oci", "--listener", "switch.socket")
    assert cli.run(*export, "-o", "profile.json").status == 0
    rootless = outside.with_environment(**cli.environment).with_prefix("unshare", "--map-user=1000", "--map-group=1000")
    script = programs.copy(sources / "podman.sh")
    result = rootless.run("sh", script, *cli.prefix, "switch", "-p", "policy.yaml", timeout=PATIENCE)
    assert result.output.split() == ["OK", "hello", "7001"]
    assert result.stderr.count("serving container") == 1
