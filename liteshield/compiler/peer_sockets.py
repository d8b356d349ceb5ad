"""Gives a plan a peer socket, by which the sandboxes of a composition reach each other with nothing published."""

import functools
import hashlib
import ipaddress
import os
import re
from collections.abc import Iterable
from dataclasses import replace

from liteshield.compiler.host.planner import with_host_filters
from liteshield.compiler.host_interface import NAT, NET, plan_filters
from liteshield.compiler.network import network_facts, switch_facts
from liteshield.compiler.plan import Filter, PeerSocket, Plan
from liteshield.errors import LiteShieldError, quoted

_NAME = r"[a-z0-9_](?:[a-z0-9_-]{0,61}[a-z0-9_])?"
# Reserved, and so not the address of anything that a workload might want to reach.
_PEER_ADDRESSES = ipaddress.IPv4Network("240.0.0.0/5")


def with_peer_socket(plan: Plan, directory: str | os.PathLike[str], name: str, workloads: Iterable[str]) -> Plan:
    """The plan of the workload `name`. Its `allow` entries that name one of `workloads` lead to its peer socket."""
    return _attach(plan, _peer_socket(directory, name, workloads, joins=False))


def joining(plan: Plan, directory: str | os.PathLike[str], name: str, workloads: Iterable[str]) -> Plan:
    """The plan of a sandbox beside the workload `name`, whose listeners it finds on its own loopback."""
    return _attach(replace(plan, publish=()), _peer_socket(directory, name, workloads, joins=True))


def without_peer_socket(plan: Plan) -> Plan:
    """What the plan permits outside its composition. The filters stay as they are."""
    outside = tuple(entry for entry in plan.egress if not (plan.peer_socket and plan.peer_socket.leads_to(entry[0])))
    return replace(plan, peer_socket=None, egress=outside)


def peer_socket_calls(plan: Plan) -> list[str]:
    """The host calls that net makes only because the plan has a peer socket."""
    if plan.engine == "host":
        own = set(with_host_filters(without_peer_socket(plan)).host_interface)
        return [call for call in plan.host_interface if call not in own]
    own = {call for process in _net_filter(without_peer_socket(plan)) for call in process.calls}
    return [call for process in _net_filter(plan) for call in process.calls if call not in own]


def _peer_socket(directory: str | os.PathLike[str], name: str, workloads: Iterable[str], joins: bool) -> PeerSocket:
    return PeerSocket(os.path.abspath(directory), name, _peers(frozenset({name, *workloads})), joins)


# Every workload of a composition asks for the same.
@functools.lru_cache(maxsize=1)
def _peers(workloads: frozenset[str]) -> tuple[tuple[str, str], ...]:
    addresses: dict[ipaddress.IPv4Address, str] = {}
    for workload in sorted(workloads):
        if not re.fullmatch(_NAME, workload):
            hint = "use up to 63 lower-case letters, digits and hyphens"
            raise LiteShieldError(f"{quoted(workload)} cannot be a workload's host name", hint)
        # From the name alone, so that it stays as other workloads come and go.
        number = int.from_bytes(hashlib.sha256(workload.encode()).digest()[:8])
        while (address := _PEER_ADDRESSES[number % _PEER_ADDRESSES.num_addresses]) in addresses:
            number += 1
        addresses[address] = workload
    return tuple((workload, str(address)) for address, workload in addresses.items())


def _attach(plan: Plan, peer_socket: PeerSocket) -> Plan:
    for destination, origin in plan.egress:
        if destination.protocol == "udp" and peer_socket.leads_to(destination):
            hint = "use TCP, or publish the UDP port and reach it through `host`"
            raise LiteShieldError(f"{destination} names a workload, and only TCP goes between workloads", hint, origin)
    for rule in (rule for rule in plan.request_rules if peer_socket.leads_to(rule.host)):
        message = f"{rule.host} names a workload, and the gateway reaches only hosts outside the composition"
        raise LiteShieldError(
            message, "put it in network.allow, or publish its port and go through `host`", rule.origin
        )
    plan = replace(plan, peer_socket=peer_socket)
    if plan.engine == "host":
        return with_host_filters(plan)
    others = [process for process in plan.filters if process.process not in (NET, NAT)]
    return replace(plan, filters=(*others[:-1], *_net_filter(plan), others[-1]))


def _net_filter(plan: Plan) -> list[Filter]:
    facts = network_facts(
        plan.mounts, plan.publish, plan.egress, plan.audit, plan.peer_socket, plan.link, bool(plan.gateway)
    )
    facts |= switch_facts(plan.engine, plan.network_mode)
    filters = plan_filters((), plan.operations, facts, plan.on_violation)
    return [process for process in filters if process.process in (NET, NAT)]
