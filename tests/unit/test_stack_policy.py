"""What the compiler and the tools around it make of `mode: stack` and `network.tap`."""

import re

import pytest

from liteshield.compiler.joined import joined_plan
from liteshield.compiler.live import obstacle
from liteshield.compiler.peer_sockets import with_peer_socket
from liteshield.errors import LiteShieldError
from liteshield.review.compare.keys import compare, excess
from tests.support.plans import plan_from
from tests.support.tap import on_tap

SOCKET_CALLS = {"socket", "connect", "accept4", "setsockopt", "sendmsg", "recvmsg", "shutdown"}


def services(plan):
    return {each.process: set(each.calls) for each in plan.filters}


def test_on_a_tap_no_process_has_a_socket_call():
    plan = plan_from(network=on_tap(publish=["0.0.0.0:80:80", "[::]:53:53/udp"], allow=["example.org:443"]))
    assert "net" in services(plan)
    assert not SOCKET_CALLS & set(plan.host_interface)


def test_a_nat_service_with_nothing_allowed_cannot_connect():
    nat = services(plan_from(network={"mode": "stack", "publish": ["80:80"]}))["carrier"]
    assert "accept4" in nat
    assert not {"socket", "connect", "sendmsg"} & nat


def test_there_is_no_nat_service_with_nothing_to_carry():
    assert not {"net", "carrier"} & services(plan_from(network={"mode": "stack"})).keys()
    inward = plan_from(network={"mode": "stack", "allow": ["cache:6379"]})
    assert "carrier" not in services(with_peer_socket(inward, "/", "web", ["cache"]))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (on_tap(mode="proxy"), "the network mode is proxy"),
        (on_tap(publish=["80:80"]), "has no such address"),
        (on_tap({"addresses": ["192.0.2.2/24"], "gateways": []}, publish=["[::]:80:80"]), "has no such address"),
        (on_tap(allow=["host:80"]), "does not lead to the host's loopback"),
        (on_tap({"name": "a/b"}), "not an interface's name"),
        (on_tap({"addresses": []}), "needs an address"),
        (on_tap({"addresses": ["192.0.2.2"]}), "no prefix length"),
        (on_tap({"addresses": ["127.0.0.2/8"]}), "cannot be on a tap"),
        (on_tap({"addresses": ["2001:db8::2/80"]}), "not in a /64"),
        (on_tap({"addresses": ["192.0.2.2/24", "192.0.2.3/24"]}), "one IPv4 and one IPv6"),
        (on_tap({"gateways": ["198.51.100.1"]}), "in no network"),
    ],
)
def test_a_tap_that_cannot_work_is_refused(network, message):
    with pytest.raises(LiteShieldError, match=re.escape(message)):
        plan_from(network=network)


def test_rules_change_live_and_the_link_does_not():
    def allowing(*rules, **keys):
        return plan_from(network={"mode": "stack", "allow": list(rules), **keys})

    launched = allowing("192.0.2.1:80")
    assert obstacle(launched, launched, allowing("192.0.2.1:81")) is None
    assert "network.mode" in obstacle(launched, launched, allowing("192.0.2.1:80", mode="proxy"))
    assert "network.tap" in obstacle(launched, launched, allowing("192.0.2.1:80", **on_tap()))


def test_a_command_beside_a_tap_reaches_workloads_and_nothing_outside():
    plan = with_peer_socket(plan_from(network=on_tap(allow=["cache:6379", "192.0.2.1:80"])), "/", "web", ["cache"])
    joined = joined_plan(plan)
    assert [str(rule) for rule, _ in joined.egress] == ["cache:6379"]
    assert not joined.tap
    assert "carrier" not in services(joined)


def test_the_mode_is_a_change_and_leaving_the_tap_widens():
    rules = {"allow": ["192.0.2.1:80"]}
    proxy, stack, tapped = (
        plan_from(network=each | rules) for each in ({"mode": "proxy"}, {"mode": "stack"}, on_tap())
    )
    assert [change.effect for change in compare(proxy, stack)] == ["change"]
    assert [change.key for change in excess(stack, tapped)] == ["network.tap"]
    assert len({proxy.digest, stack.digest, tapped.digest}) == 3
