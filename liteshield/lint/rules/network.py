"""Egress that is too wide, and network entries that have no effect."""

from collections.abc import Iterator

from liteshield.errors import Origin
from liteshield.lint.rule import Problem, Subject, rule
from liteshield.policy.destinations import HOST_AS_LOCALHOST, HOST_NAME, LAST_PORT, Destination

_SHORTEST_PREFIX = {4: 8, 6: 16}


@rule("open-egress", "warning", "A destination covers much of the internet, or every port of the host")
def open_egress(subject: Subject) -> Iterator[Problem]:
    """That is a network wider than /8, or /16 for IPv6, a whole top-level domain, or `host:*`."""
    for destination, origin in subject.plan.egress:
        if reach := _open_reach(destination):
            hint = "list the names or networks that the workload needs; `run --audit` reports them"
            yield Problem(f"{destination} lets the workload reach {reach}", hint, origin)


def _gateway_hosts(subject: Subject) -> tuple[tuple[Destination, Origin], ...]:
    return tuple((each.host, each.origin) for each in subject.plan.request_rules)


def _open_reach(destination: Destination) -> str:
    if destination.kind == "host":
        every_port = (destination.first_port, destination.last_port) == (1, LAST_PORT)
        return "every service on the host's loopback" if every_port else ""
    if destination.kind == "name":
        whole_domain = destination.target.startswith("*.") and destination.target.count(".") == 1
        private = destination.target in ("*.internal", "*.local", "*.test")
        return "a whole top-level domain" if whole_domain and not private else ""
    network = destination.network
    wide = network.prefixlen < _SHORTEST_PREFIX[network.version] and str(network) not in ("fc00::/7", "fd00::/8")
    return "much of the internet" if wide and not network.is_link_local else ""


@rule("link-local-egress", "warning", "An address is allowed at which clouds hand out credentials")
def link_local_egress(subject: Subject) -> Iterator[Problem]:
    for destination, origin in (*subject.plan.egress, *_gateway_hosts(subject)):
        if destination.may_reach_metadata:
            message = f"{destination} is where a cloud's metadata service may hand out credentials"
            yield Problem(message, "remove it, and give the workload only the credential that it needs", origin)


@rule("loopback-destination", "warning", "A destination is a loopback address, which never leaves the sandbox")
def loopback_destination(subject: Subject) -> Iterator[Problem]:
    for destination, origin in subject.plan.egress:
        if destination.target == "localhost" or (destination.kind == "cidr" and destination.network.is_loopback):
            instead = destination._replace(kind="host", target="")
            hint = f'for the host\'s loopback, allow "{instead}" and connect to {HOST_NAME}'
            if destination.protocol == "tcp" and destination.first_port == destination.last_port:
                hint = f'for the host\'s loopback, allow "{instead._replace(target=HOST_AS_LOCALHOST)}" instead'
            yield Problem(f"{destination} is the sandbox's own loopback, which needs no entry", hint, origin)


@rule("network-without-syscalls", "warning", "A port or a destination is listed, and the calls to use it are refused")
def network_without_syscalls(subject: Subject) -> Iterator[Problem]:
    refused = {decision.syscall.name for decision in subject.plan.decisions if decision.refusal}
    for key, entries, for_udp, for_tcp in (
        ("publish", subject.plan.publish, ("socket", "bind"), ("listen",)),
        ("allow", subject.plan.egress, ("socket",), ("connect",)),
        ("http", _gateway_hosts(subject), ("socket",), ("connect",)),
    ):
        uses_tcp = any(entry.protocol == "tcp" for entry, _ in entries)
        needed = (*for_udp, *for_tcp) if uses_tcp else for_udp
        if entries and (missing := ", ".join(name for name in needed if name in refused)):
            hint = f'allow "@network-io", or remove network.{key}'
            yield Problem(f"network.{key} has no effect while the policy refuses {missing}", hint, entries[0][1])


@rule("unused-switch", "warning", "The mode is switch, which widens the host interface, and nothing is switched")
def unused_switch(subject: Subject) -> Iterator[Problem]:
    plan = subject.plan
    outside = [entry for entry, _ in plan.egress if not (plan.peer_socket and plan.peer_socket.leads_to(entry))]
    if plan.network_mode == "switch" and not outside and all(port.protocol == "udp" for port, _ in plan.publish):
        message = "the network mode is switch, but no TCP port is published and nothing outside is allowed"
        yield Problem(message, "set network.mode to proxy, whose host interface is narrower", plan.network_origin)
