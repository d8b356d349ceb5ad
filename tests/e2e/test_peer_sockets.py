"""Sandboxes reach each other through peer sockets, and only as their rules say."""

import asyncio
import ipaddress
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from liteshield import peer_probe
from liteshield.bundle import write_bundle
from liteshield.compiler.peer_sockets import joining, peer_socket_calls, with_peer_socket
from liteshield.compiler.plan import Plan
from liteshield.compiler.planner import compile_audit, compile_policy
from liteshield.errors import LiteShieldError
from liteshield.policy.loader import load_policy
from tests.support.bundles import host_mount
from tests.support.endings import play
from tests.support.loopback import require_ipv6
from tests.support.programs import Programs
from tests.support.runner import TIMEOUT, Runner
from tests.support.slow import slow

WORKLOADS = ("cache", "web", "db")


@pytest.fixture
def directory(native: Runner, work: Path) -> Path:
    path = work / ("long" * 30) / "peers"
    native.run("mkdir", "-p", "-m", "700", path).output  # noqa: B018
    return path


@pytest.fixture
def greeter(programs: Programs, sources: Path) -> Path:
    return programs.copy(sources / "greeter.py")


@pytest.fixture
def dial(programs: Programs, sources: Path) -> Path:
    return programs.copy(sources / "dial.py")


@pytest.fixture
def plan_of(work: Path, dial: Path) -> Callable[..., Plan]:
    def make(*allow: str, compiler: Any = compile_policy, **keys: Any) -> Plan:
        policy = {
            "version": 1,
            "extends": ["base"],
            "filesystem": [host_mount(dial.parent, dial.parent), host_mount("/work", work, "rw")],
            "network": {"mode": "proxy" if allow else "none", "allow": allow},
        }
        (work / "policy.yaml").write_text(json.dumps(policy | keys))
        return compiler(load_policy(work / "policy.yaml"))

    return make


@pytest.fixture
def running(native: Runner, work: Path) -> Callable[[Plan], Runner]:
    def make(plan: Plan) -> Runner:
        bundle = work / f"bundle{len(os.listdir(work))}"
        write_bundle(plan, bundle)
        return native.with_prefix(bundle / "run")

    return make


@pytest.fixture
def cache(running: Callable[[Plan], Runner], plan_of: Callable[..., Plan], directory: Path, greeter: Path) -> Runner:
    return running(with_peer_socket(plan_of(), directory, "cache", WORKLOADS)).with_prefix("python3", greeter)


def test_a_workload_reaches_only_the_ports_that_it_is_allowed(cache, running, plan_of, directory, dial) -> None:
    web = running(with_peer_socket(plan_of("cache:6379-6380", "0.0.0.0/0:9"), directory, "web", WORKLOADS))
    address = dict(with_peer_socket(plan_of(), directory, "web", WORKLOADS).peer_socket.peers)["cache"]
    targets = {
        "cache:6379": "6379",
        "CACHE.:6379": "6379",
        "cache:6380": "ECONNREFUSED",
        "cache:7000": "ENETUNREACH",
        f"{address}:9": "ENETUNREACH",
        "db:6379": "unknown",
        "shop-cache:6379": "unknown",
        "localhost:6379": "ECONNREFUSED",
    }
    with cache.start("127.0.0.1:6379", "0.0.0.0:7000", "0.0.0.0:9") as server:
        server.read_until("ready\n")
        result = web.run("python3", dial, *targets)
    assert dict(zip(targets, result.output.split(), strict=True)) == targets
    assert 'add "cache:7000" to network.allow' in result.stderr
    assert 'add "db:PORT" to network.allow\n' in result.stderr
    assert 'add "shop-cache:PORT" to network.allow if it is outside' in result.stderr


def test_a_client_outlives_restarts_of_the_server(cache, running, plan_of, directory, dial) -> None:
    web = running(with_peer_socket(plan_of("cache:6379"), directory, "web", WORKLOADS))
    with web.start("sh", "-c", f"while read line; do python3 {dial} cache:6379; done") as client:
        for _ in range(2):
            client.send("\n")
            assert client.read_until("\n") == "ECONNREFUSED\n"
            with cache.start(":::6379") as server:
                server.read_until("ready\n")
                client.send("\n")
                assert client.read_until("\n") == "6379\n"
                assert server.finish().status == 0


def test_an_audit_lets_a_connection_through_and_names_its_rule(cache, running, plan_of, directory, dial) -> None:
    web = running(with_peer_socket(plan_of(compiler=compile_audit), directory, "web", WORKLOADS))
    with cache.start("127.0.0.1:6379") as server:
        server.read_until("ready\n")
        result = web.run("python3", dial, "cache:6379")
    assert result.output == "6379\n"
    assert "audit: connect(cache:6379)" in result.stderr


def test_a_joined_sandbox_finds_the_workloads_listeners(cache, running, plan_of, directory, dial) -> None:
    side = running(joining(plan_of(), directory, "cache", WORKLOADS))
    targets = {
        "localhost:6379": "6379",
        "127.0.0.2:6379": "ECONNREFUSED",
        "127.0.0.1:1": "ECONNREFUSED",
        "/work/socket": "/work/socket",
        "@abstract": "@abstract",
        "@missing": "ECONNREFUSED",
    }
    with cache.start("127.0.0.1:6379", "/work/socket", "@abstract") as server:
        server.read_until("ready\n")
        observed = side.run("python3", dial, *targets).output
    assert dict(zip(targets, observed.split(), strict=True)) == targets


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_a_joined_sandbox_has_its_own_resolver_over_tcp(cache, running, plan_of, directory, engine) -> None:
    side = running(joining(plan_of("host:1", engine=engine), directory, "cache", WORKLOADS))
    with cache.start("0.0.0.0:53") as server:
        server.read_until("ready\n")
        assert side.run("dig", "+tcp", "+short", "host.liteshield.internal").output == "169.254.1.2\n"
        script = "import socket; print(socket.create_connection(('127.0.0.1', 53)).recv(9).decode())"
        assert side.run("python3", "-c", script).output.split() == ["53"]


def test_a_probe_tells_a_listener_from_none(cache: Runner, directory: Path) -> None:
    with pytest.raises(ConnectionRefusedError):
        asyncio.run(asyncio.wait_for(peer_probe.probe_port(directory, "cache", 6379), TIMEOUT))
    with cache.start("127.0.0.1:6379") as server:
        server.read_until("ready\n")
        asyncio.run(asyncio.wait_for(peer_probe.probe_port(directory, "cache", 6379), TIMEOUT))
        with pytest.raises(ConnectionRefusedError):
            asyncio.run(asyncio.wait_for(peer_probe.probe_port(directory, "cache", 6380), TIMEOUT))


ENGINES = [("userspace", "userspace"), ("host", "host"), slow("userspace", "host"), slow("host", "userspace")]


@pytest.mark.parametrize(("server_engine", "client_engine"), ENGINES)
@pytest.mark.parametrize("actor", ["server", "client"])
def test_each_ending_crosses_a_peer_socket_as_on_linux(
    actor, server_engine, client_engine, native, running, plan_of, directory, programs, sources, host_port
) -> None:
    endings = programs.copy(sources / "endings.py")
    server = running(with_peer_socket(plan_of(engine=server_engine), directory, "cache", WORKLOADS))
    client = running(with_peer_socket(plan_of("cache:6379", engine=client_engine), directory, "web", WORKLOADS))
    expected = play(native, native, endings, actor, host_port, ("127.0.0.1", host_port))
    assert play(server, client, endings, actor, 6379, ("cache", 6379)) == expected


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_the_peer_of_a_killed_sandbox_sees_a_reset(engine, running, plan_of, directory, programs, sources) -> None:
    serve = "import socket; s = socket.create_server(('', 1)); print(); input(); s.accept()[0].makefile('rb').read()"
    sender = programs.copy(sources / "send_and_exit.py")
    cache = running(with_peer_socket(plan_of(engine=engine), directory, "cache", WORKLOADS))
    web = running(with_peer_socket(plan_of("cache:1", engine=engine), directory, "web", WORKLOADS))
    with cache.start("python3", "-uc", serve) as server:
        server.read_until("\n")
        with web.start("python3", sender, "full", "connect", "cache", 1) as client:
            client.read_until("\n")
            client.process.kill()
            client.finish()
        assert "ConnectionResetError" in server.finish("\n").stderr


@pytest.mark.parametrize(
    ("engine", "mode"),
    [
        ("userspace", "proxy"),
        ("host", "proxy"),
        ("host", "switch"),
        slow("userspace", "switch"),
        slow("userspace", "stack"),
    ],
)
def test_each_peer_has_an_address_of_its_own(engine, mode, running, plan_of, directory, dial, host_port) -> None:
    require_ipv6()
    script = """
import selectors, socket
waiting = selectors.DefaultSelector()
for port, address in enumerate(["127.0.0.1", "0.0.0.0", "::1", "::"], 1):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    waiting.register(socket.create_server((address, port), family=family), selectors.EVENT_READ)
print("ready", flush=True)
for _ in range(100):
    client, peer = waiting.select()[0][0].fileobj.accept()
    with client:
        client.sendall(peer[0].encode() + b"\\n")
"""
    network = {"mode": mode, "publish": [f"{host_port}:2"] * (mode != "proxy")}
    cache = with_peer_socket(plan_of(engine=engine, network=network), directory, "cache", WORKLOADS)
    with running(cache).start("python3", "-c", script) as server:
        server.read_until("ready\n")
        for name in ("web", "db"):
            client = running(with_peer_socket(plan_of("cache:1-4"), directory, name, WORKLOADS))
            seen = client.run("python3", dial, *(f"cache:{port}" for port in range(1, 5))).output.split()
            addresses = [ipaddress.ip_address(text) for text in seen]
            own = ipaddress.ip_address(dict(cache.peer_socket.peers)[name])
            assert addresses[:2] == [own, own]
            assert [address.packed[-4:] for address in addresses[2:]] == [own.packed] * 2
        beside = running(joining(plan_of(), directory, "cache", WORKLOADS))
        assert beside.run("python3", dial, "127.0.0.1:2").output == "127.0.0.1\n"


def test_a_directory_that_others_can_enter_is_refused(cache: Runner, directory: Path) -> None:
    directory.chmod(0o711)
    result = cache.run()
    assert result.status == 125
    assert "is open to other users" in result.stderr


def test_a_peer_socket_adds_host_calls_to_net_alone(plan_of: Callable[..., Plan]) -> None:
    plain = plan_of("cache:6379", "192.0.2.1:80")
    plan = with_peer_socket(plain, "/", "web", WORKLOADS)
    assert [each for each in plan.filters if each.process != "net"] == [
        each for each in plain.filters if each.process != "net"
    ]
    assert peer_socket_calls(plan) == ["accept4", "openat2"]
    assert {"accept4", "read"} <= set(peer_socket_calls(with_peer_socket(plan_of(), "/", "web", WORKLOADS)))
    assert "socket" not in with_peer_socket(plan_of(), "/", "web", WORKLOADS).host_interface
    with pytest.raises(LiteShieldError, match="cannot be a workload's host name"):
        with_peer_socket(plain, "/", "../web", WORKLOADS)
