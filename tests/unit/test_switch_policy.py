"""What the compiler and the tools around it make of `mode: switch`."""

import pytest

from liteshield import explain
from liteshield.compiler.joined import joined_plan
from liteshield.compiler.live import obstacle
from liteshield.compiler.peer_sockets import with_peer_socket
from liteshield.errors import LiteShieldError
from liteshield.policy.merging import MergedPolicy
from liteshield.review.compare.keys import compare, excess
from liteshield.switch import container_plan
from tests.support.plans import plan_from

SOCKET_CALLS = {"sendto", "recvfrom", "recvmsg", "setsockopt", "getsockopt", "shutdown", "ppoll", "epoll_wait"}


def in_mode(mode, **keys):
    return plan_from(network={"mode": mode, "publish": ["80:80"], "allow": ["example.org:443"]}, **keys)


def calls(plan, process):
    return set(next(each for each in plan.filters if each.process == process).calls)


@pytest.mark.parametrize("mode", ["proxy", "stack"])
def test_only_switch_gives_the_guest_socket_calls(mode):
    assert calls(in_mode("switch"), "guest") >= SOCKET_CALLS
    assert not calls(in_mode(mode), "guest") & SOCKET_CALLS


def test_a_blocked_call_leaves_the_guests_filter():
    blocked = {"setsockopt", "getsockopt", "shutdown", "ioctl"}
    assert not calls(in_mode("switch", syscalls={"block": sorted(blocked)}), "guest") & blocked


def test_net_cannot_connect_for_published_ports_alone():
    assert not {"socket", "connect"} & calls(plan_from(network={"mode": "switch", "publish": ["80:80"]}), "net")


def test_a_peer_socket_keeps_the_mode_and_a_joined_command_does_without_it():
    member = with_peer_socket(in_mode("switch"), "/", "web", ["web"])
    assert "sendmsg" in calls(member, "net")
    joined = joined_plan(member)
    assert joined.network_mode == "proxy"
    assert not calls(joined, "guest") & SOCKET_CALLS


@pytest.mark.parametrize("other", ["proxy", "stack"])
def test_switch_widens_and_takes_a_restart(other):
    narrow, wide = in_mode(other), in_mode("switch")
    assert [(change.effect, change.key) for change in compare(narrow, wide)] == [("widen", "network.mode")]
    assert [(change.effect, change.key) for change in compare(wide, narrow)] == [("narrow", "network.mode")]
    assert excess(plan=wide, ceiling=narrow)
    assert not excess(plan=narrow, ceiling=wide)
    assert obstacle(narrow, narrow, wide) == obstacle(wide, wide, narrow) == "`network.mode` changes"


def test_a_container_is_not_told_to_change_its_engine():
    with pytest.raises(LiteShieldError, match="a container has no network stack") as refused:
        container_plan(MergedPolicy(network_mode="stack"))
    assert refused.value.hint == "set network.mode to switch or proxy"


@pytest.mark.parametrize("engine", ["userspace", "host"])
@pytest.mark.parametrize("mode", ["proxy", "switch"])
def test_explain_says_where_a_name_admits_every_site_at_its_addresses(engine, mode):
    rules = {"192.0.2.1:443": None, "example.org:443": mode == "proxy", "example.org:443/udp": False}
    allowed = explain(plan_from(engine=engine, network={"mode": mode, "allow": list(rules)}))["network"]["allow"]
    assert {rule["destination"]: rule["checks_sites"] for rule in allowed} == rules
