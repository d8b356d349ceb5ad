"""Joins a sandbox's private network to the container's network namespace, in which its net service runs."""

import contextlib
import ipaddress
import os
import re
from dataclasses import replace
from pathlib import Path

from liteshield.compiler.launching import with_opened_ports
from liteshield.compiler.peer_sockets import joining, with_peer_socket
from liteshield.compiler.plan import HostUser, Mount, Plan, Search
from liteshield.compiler.tree import Tree
from liteshield.confinement import read_confined
from liteshield.errors import LiteShieldError, Origin
from liteshield.oci.policies import PRESET
from liteshield.oci.staging import STAGE
from liteshield.policy.destinations import Destination
from liteshield.system import folders
from liteshield.system.links import read_in_root
from liteshield.system.paths import moved

_SOCKET_NAME = "liteshield-container"
_RESOLVER_FILE = "/etc/resolv.conf"
_HOST_RESOLVER_FILES = (_RESOLVER_FILE, "/run/systemd/resolve/resolv.conf")
_RESOLVER = "nameserver 127.0.0.53\n"
_DNS_PORT = 53
_MAX_RESOLVER_BYTES = 1 << 16
_MAX_NAME_SERVERS = 3
_MAX_SEARCH_DOMAINS = 16
_MAX_DOTS = 15

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def _is_preset(origin: Origin | None) -> bool:
    return origin is not None and origin.preset == PRESET


def opens_ports(plan: Plan) -> bool:
    """Whether the policy leaves it to the container's engine what can be reached from outside."""
    return _is_preset(plan.network_origin) and not plan.publish


def connect_workload(plan: Plan, binder: int | None) -> Plan:
    """At the start, by when the engine has written the container's resolv.conf."""
    plan = with_peer_socket(_citing_rules(_with_names(plan)), _make_peers_directory(plan.host_user), _SOCKET_NAME, ())
    return plan if binder is None else with_opened_ports(plan, binder)


def connect_job(plan: Plan, workload: Plan) -> Plan:
    """The plan of a process that `exec` starts beside the workload."""
    assert plan.container
    assert workload.container
    assert workload.peer_socket
    peers_directory = _make_peers_directory(plan.host_user)
    if not os.path.exists(peer_socket := f"{peers_directory}/{_SOCKET_NAME}"):
        os.link(f"{workload.peer_socket.directory}/{_SOCKET_NAME}", peer_socket)
    container = plan.container._replace(name_servers=workload.container.name_servers, search=workload.container.search)
    plan = replace(plan, egress=workload.egress, network_origin=workload.network_origin, container=container)
    return joining(plan, peers_directory, _SOCKET_NAME, ())


def _citing_rules(plan: Plan) -> Plan:
    """A denial cites where the mode is set. If that is the preset, the rules to change are in the policy itself."""
    if not _is_preset(plan.network_origin):
        return plan
    own = [origin for _, origin in plan.egress if not origin.preset]
    if plan.egress and not own:
        return plan
    return replace(plan, network_origin=own[-1] if own else Origin.named("the container's policy"))


def _make_peers_directory(user: HostUser | None) -> str:
    """Only its owner may enter a directory of peer sockets, so each user has one."""
    uid, gid = (user.uid, user.gid) if user else (os.geteuid(), os.getegid())
    if not os.path.isdir(path := f"{STAGE}/doors-{uid}"):
        os.mkdir(path)
        os.chmod(path, 0o700)
        os.chown(path, uid, gid)
    return path


def _with_names(plan: Plan) -> Plan:
    """Programs ask the container's name servers themselves, unless net has to know what names resolve to."""
    tree = Tree(plan.mounts)
    mount = tree.covering(_RESOLVER_FILE)
    servers, search, options = _read_resolver_file(mount) if mount and mount.type == "host" else ([], Search(), None)
    if everywhere := next((origin for _, origin in plan.egress if _is_preset(origin)), None):
        # A query to the loopback goes to net, and no network covers link-local addresses.
        plan = replace(plan, egress=(*plan.egress, (Destination("name", "*", 1, 65535), everywhere)))
        servers = servers or [ipaddress.ip_address("127.0.0.1")]
        needs_view = any(server.is_link_local for server in servers)
    elif needs_view := any(destination.kind == "name" for destination, _ in plan.egress):
        servers = _trusted(plan, servers)
    assert plan.container
    name_servers = tuple(map(str, servers[:_MAX_NAME_SERVERS]))
    plan = replace(plan, container=plan.container._replace(name_servers=name_servers, search=search))
    if not needs_view or not mount or options is None:
        return plan
    mounts = tree.mounts | {_RESOLVER_FILE: Mount("view", _RESOLVER_FILE, mount.origin, _RESOLVER + options)}
    return replace(plan, mounts=tuple(sorted(mounts.values(), key=lambda each: each.path.split("/"))))


def _trusted(plan: Plan, servers: list[_Address]) -> list[_Address]:
    """A container's author chooses its servers, and a server decides where an allowed name leads."""
    if allowed := [server for server in servers if any(_covers(rule, server) for rule, _ in plan.egress)]:
        return allowed
    for path in _HOST_RESOLVER_FILES:
        with contextlib.suppress(OSError):
            # The host's loopback is not the container's, where the workload could listen.
            own = _name_servers(Path(path).read_text(errors="replace"))
            if outside := [server for server in own if not server.is_loopback and not server.is_unspecified]:
                return outside
    hint = "allow the container's name server, as in 10.96.0.10:53/udp"
    raise LiteShieldError("the policy allows names, but the host has no name server for a container", hint)


def _covers(rule: Destination, server: _Address) -> bool:
    if rule.protocol != "udp" or not rule.first_port <= _DNS_PORT <= rule.last_port:
        return False
    if server.is_loopback or server.is_unspecified:
        return rule.kind == "host"
    return rule.kind == "cidr" and server in rule.network


def _read_resolver_file(mount: Mount) -> tuple[list[_Address], Search, str]:
    """Its name servers, its search list, and its lines without the servers. It may be the image's own."""

    def parse() -> object:
        text = read_in_root(root, path, _MAX_RESOLVER_BYTES)
        return list(map(str, _name_servers(text))), _search(text), re.sub(r"(?m)^nameserver\b.*\n?", "", text)

    is_file = mount.path == _RESOLVER_FILE
    folder, path = os.path.split(mount.data) if is_file else (mount.data, moved(_RESOLVER_FILE, mount.path, "/"))
    with folders.opened(folder) as root:
        found = read_confined("liteshield-img", "reading a container's resolv.conf", root, parse)
    servers, (domains, dots), options = found
    return list(map(ipaddress.ip_address, servers)), Search(tuple(map(str, domains)), int(dots)), str(options)


def _search(text: str) -> Search:
    """As for the C library, the last list and the last `ndots` count."""
    lists = re.findall(r"(?m)^(?:search|domain)[ \t]([^#\n]*)", text)
    words = [word.removesuffix(".") for word in lists[-1].split()] if lists else []
    domains = [word for word in words if re.fullmatch(r"[A-Za-z0-9_.-]{1,253}", word)]
    options = " ".join(re.findall(r"(?m)^options([ \t][^#\n]*)", text))
    dots = re.findall(r"\sndots:([0-9]{1,9})", options)
    return Search(tuple(domains[:_MAX_SEARCH_DOMAINS]), min(int(dots[-1]), _MAX_DOTS) if dots else 1)


def _name_servers(text: str) -> list[_Address]:
    servers = []
    for word in re.findall(r"(?m)^nameserver[ \t]+([0-9A-Fa-f.:]+)(?:\s|$)", text):
        with contextlib.suppress(ValueError):
            address = ipaddress.ip_address(word)
            servers.append(getattr(address, "ipv4_mapped", None) or address)
    return servers
