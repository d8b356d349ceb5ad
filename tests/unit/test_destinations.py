"""The entries of `network.allow`."""

import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liteshield.compiler.plan_file import encode_plan
from liteshield.policy.destinations import is_covered, parse_destination
from tests.support.plans import plan_from, read_records


@pytest.mark.parametrize(
    ("entry", "record"),
    [
        ("192.0.2.1:443", "cidr 192.0.2.1 128 443 443"),
        ("192.0.2.0/24:1-9/tcp", "cidr 192.0.2.0 120 1 9"),
        ("0.0.0.0/0:*", "cidr 0.0.0.0 96 1 65535"),
        ("[2001:DB8::/32]:80", "cidr 2001:db8:: 32 80 80"),
        ("[2001:db8::]/32:80", "cidr 2001:db8:: 32 80 80"),
        ("[::ffff:192.0.2.1]:80", "cidr 192.0.2.1 128 80 80"),
        ("Example.ORG.:443", "name example.org 0 443 443"),
        ("*.example.org:443", "name *.example.org 0 443 443"),
        ("host:5432", "host  0 5432 5432"),
        ("host-as-localhost:5432", "host host-as-localhost 0 5432 5432"),
        ("host:8125/udp", "host  0 8125 8125"),
        ("host.liteshield.internal:5432", "host  0 5432 5432"),
    ],
)
def test_each_form_has_its_record(entry, record):
    (fields,) = read_records(encode_plan(plan_from(network={"mode": "proxy", "allow": [entry]})))["allow"]
    assert b" ".join(fields[:-2]).decode() == record
    assert fields[-1] == (b"udp" if entry.endswith("/udp") else b"tcp")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("example.org", "not a destination"),
        ("https://example.org:443", "not a destination"),
        ("::1:80", "not a destination"),
        ("host:53/dccp", "unknown protocol"),
        ("host-as-localhost:80-90", "takes one TCP port"),
        ("host-as-localhost:53/udp", "takes one TCP port"),
        ("host:0", "out of range"),
        ("host:9-1", "is empty"),
        ("192.0.2.1/24:80", "write 192.0.2.0/24"),
        ("192.0.2:80", "not an IP address"),
        ("a.*.org:80", "not a host name"),
        ("*:80", "alone is not a name"),
    ],
)
def test_a_mistake_is_named(error_of, entry, cause):
    message = error_of(f'network: {{mode: proxy, allow: ["{entry}"]}}')
    assert message.startswith("p.yaml:2:32: error:")
    assert cause in message


def test_the_hosts_ports_on_the_loopback_are_refused_where_they_cannot_be_served(error_of):
    rules = [f"host-as-localhost:{port}" for port in range(1, 66)]
    assert "over 64 ports of the host" in error_of(f"network: {{mode: proxy, allow: {rules}}}")
    message = error_of(f"engine: host\nnetwork: {{mode: proxy, allow: {rules[:1]}}}")
    assert "the host engine does not serve host-as-localhost:1" in message


def test_allow_needs_a_network_mode(error_of):
    assert "host:80 is allowed, but the network mode is none" in error_of('network: {allow: ["host:80"]}')


def test_net_has_only_the_calls_for_what_the_policy_lists():
    def net_calls(**keys):
        filters = plan_from(network={"mode": "proxy", **keys}).filters
        return {call for each in filters if each.process == "net" for call in each.calls}

    assert not net_calls()
    assert {"accept4", "connect"} & net_calls(publish=["1:1"]) == {"accept4"}
    assert {"accept4", "connect"} & net_calls(allow=["host:1"]) == {"connect"}


@given(st.lists(st.sampled_from([*"a.*[]:/-10f", "::", "10.0.0.0", "host", "é"]), max_size=7), st.integers(0, 70000))
def test_any_text_is_refused_with_a_hint_or_reads_back_from_its_spelling(parts, port):
    try:
        destination, refusal = parse_destination(f"{''.join(parts)}:{port}"), ()
    except ValueError as error:
        destination, refusal = None, error.args
    assert len(refusal) == 2 or parse_destination(str(destination)) == destination


SMALL = st.builds(
    lambda address, prefix, port, more: parse_destination(
        f"{ipaddress.ip_network((f'192.0.2.{address}', prefix), strict=False)}:{port}-{port + more}"
    ),
    st.integers(0, 3),
    st.integers(30, 32),
    st.integers(1, 3),
    st.integers(0, 2),
)


@given(SMALL, st.lists(SMALL, max_size=12))
def test_coverage_agrees_with_listing_every_address_and_port(wanted, allowed):
    def endpoints(each):
        return {(address, port) for address in each.network for port in range(each.first_port, each.last_port + 1)}

    assert is_covered(wanted, allowed) == (endpoints(wanted) <= set().union(*map(endpoints, allowed)))


def test_one_protocol_does_not_cover_the_other():
    tcp, udp = parse_destination("host:*"), parse_destination("host:*/udp")
    assert (str(tcp), str(udp)) == ("host:*", "host:*/udp")
    assert is_covered(parse_destination("host:53/udp"), [udp])
    assert not is_covered(udp, [tcp])
    assert not is_covered(tcp, [udp])
