"""Under `network.upstream`, what the policy allows goes through the proxy, and nothing else reaches that."""

import pytest

from tests.support.settings import HOST_MODES, OTHER_MODES, SANITISED_MODES
from tests.support.web import BEARER, TOKEN

pytestmark = [pytest.mark.needs_namespaces, pytest.mark.also_under(*OTHER_MODES, *HOST_MODES, *SANITISED_MODES)]

UNREACHABLE = "<Network is unreachable>"
TUNNEL = "CONNECT other.test:22 HTTP/1.1\r\n\r\n"


def get(host, port):
    return [host, port, f"GET /a HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"]


@pytest.mark.always_under("stack", "host-switch")
def test_allowed_connections_are_tunnelled_and_the_workload_never_speaks_to_the_proxy(networked, exchange, world):
    allow = ["far.test:443", "far.test:22", "forbidden.test:22", "192.0.2.0/24:80-4000", "*.dns.test:3128", "host:*"]
    cases = [
        get("far.test", 443),
        get("192.0.2.1", 80),
        ["far.test", 22, ""],
        ["host.liteshield.internal", 22, ""],
        ["forbidden.test", 22, ""],
        get("far.test", 80),
        get("unlisted.test", 80),
        [*get("far.test", 443), "other.test"],
        ["192.0.2.3", 3128, TUNNEL],
        ["proxy.dns.test", 3128, TUNNEL],
        ["192.0.2.1", 3128, TUNNEL],
        ["host.liteshield.internal", 3128, TUNNEL],
    ]
    responses, messages = exchange(networked(upstream="http://proxy.dns.test:3128", allow=allow), cases)
    assert [response[-3:] for response in responses[:2]] == ["ok\n"] * 2
    assert responses[2:] == [
        *("hello\n", "hello\n", "<Connection refused>", UNREACHABLE, "<Name or service not known>"),
        *("<Connection reset by peer>", *[UNREACHABLE] * 4),
    ]
    targets = ("192.0.2.1:80", "far.test:22", "far.test:443", "far.test:443", "forbidden.test:22")
    assert sorted(world.log("tunnels")) == [f"CONNECT {target}" for target in targets]
    assert "has not connected to forbidden.test:22: it has answered 403" in messages
    assert "connect(far.test:80) by " in messages
    assert messages.count("that may be the upstream proxy") == 4


def test_a_proxy_on_the_hosts_loopback_is_not_among_the_hosts_ports(networked, exchange, world):
    runner = networked(upstream="http://localhost:3128", allow=["host:3128", "far.test:22"])
    responses, _ = exchange(runner, [["host.liteshield.internal", 3128, TUNNEL], ["far.test", 22, ""]])
    assert responses == [UNREACHABLE, "hello\n"]
    assert world.log("tunnels") == ["CONNECT far.test:22"]


@pytest.mark.parametrize(
    ("proxy", "cause"), [("192.0.2.3:9", "it cannot be reached"), ("gone.test:3128", "its own name has no address")]
)
def test_nothing_goes_directly_when_the_proxy_is_missing(networked, exchange, proxy, cause):
    (response,), messages = exchange(
        networked(upstream=f"http://{proxy}", allow=["192.0.2.1:22"]), [["192.0.2.1", 22, ""]]
    )
    assert response.startswith("<")
    assert f"has not connected to 192.0.2.1:22: {cause}" in messages


def test_the_gateway_goes_through_the_proxy_too(networked, world):
    runner = networked(upstream="http://192.0.2.3:3128", http=[{"host": "far.test", "headers": BEARER}])
    assert runner.run("curl", "-sS", "https://far.test/a").output == "ok\n"
    assert world.log("tunnels") == ["CONNECT far.test:443"]
    assert ["Authorization", f"Bearer {TOKEN}"] in world.requests[0]["headers"]
