"""Joins a sandbox's private network to the container's network namespace, in which its net service runs."""

import ipaddress
import os
import re
from dataclasses import replace

from liteshield import folders
from liteshield.compiler.doors import joining, with_door
from liteshield.compiler.launching import with_opened_ports
from liteshield.compiler.plan import HostUser, Mount, Plan
from liteshield.compiler.tree import Tree, moved
from liteshield.errors import Origin
from liteshield.images.root import read_file
from liteshield.oci.policies import PRESET
from liteshield.oci.staging import STAGE
from liteshield.policy.destinations import Destination
from liteshield.policy.loader import PRESET_LABEL

_DOOR = "liteshield-container"
_RESOLVER_FILE = "/etc/resolv.conf"
_RESOLVER = "nameserver 127.0.0.53"
_MAX_RESOLVER_BYTES = 1 << 16
_MAX_NAME_SERVERS = 3


def _is_preset(origin: Origin | None) -> bool:
    return origin is not None and origin.label == PRESET_LABEL + PRESET


def opens_ports(plan: Plan) -> bool:
    """Whether the policy leaves it to the container's engine what can be reached from outside."""
    return _is_preset(plan.network_origin) and not plan.publish


def connect_workload(plan: Plan, binder: int | None) -> Plan:
    """At the start, by when the engine has written the container's resolv.conf."""
    plan = with_door(_with_names(plan), _make_doors(plan.host_user), _DOOR, ())
    return plan if binder is None else with_opened_ports(plan, binder)


def connect_job(plan: Plan, workload: Plan) -> Plan:
    """The plan of a process that `exec` starts beside the workload."""
    assert plan.container
    assert workload.container
    assert workload.door
    doors = _make_doors(plan.host_user)
    if not os.path.exists(door := f"{doors}/{_DOOR}"):
        os.link(f"{workload.door.directory}/{_DOOR}", door)
    container = plan.container._replace(name_servers=workload.container.name_servers)
    return joining(replace(plan, egress=workload.egress, container=container), doors, _DOOR, ())


def _make_doors(user: HostUser | None) -> str:
    """Only its owner may enter a directory of doors, so each user has one."""
    uid, gid = (user.uid, user.gid) if user else (os.geteuid(), os.getegid())
    if not os.path.isdir(path := f"{STAGE}/doors-{uid}"):
        os.mkdir(path)
        os.chmod(path, 0o700)
        os.chown(path, uid, gid)
    return path


def _with_names(plan: Plan) -> Plan:
    """Programs ask the container's name servers themselves if they may reach anything. Otherwise net asks for them."""
    assert plan.container
    tree = Tree(plan.mounts)
    mount = tree.covering(_RESOLVER_FILE)
    if not plan.egress or not mount or mount.type != "host":
        return plan
    lines = _read_resolver_file(mount).splitlines()
    servers = [server for line in lines if (server := _name_server(line))][:_MAX_NAME_SERVERS]
    container = plan.container._replace(name_servers=tuple(map(str, servers)) or ("127.0.0.1",))
    plan = replace(plan, container=container)
    if everywhere := next((origin for _, origin in plan.egress if _is_preset(origin)), None):
        # A query to the loopback goes to net, and no network covers link-local addresses.
        plan = replace(plan, egress=(*plan.egress, (Destination("name", "*", 1, 65535), everywhere)))
        if not any(server.is_link_local for server in servers):
            return plan
    elif not any(destination.kind != "cidr" for destination, _ in plan.egress):
        return plan
    content = "".join(f"{line}\n" for line in (_RESOLVER, *lines) if line == _RESOLVER or "nameserver" not in line)
    mounts = tree.mounts | {_RESOLVER_FILE: Mount("view", _RESOLVER_FILE, mount.origin, content)}
    return replace(plan, mounts=tuple(sorted(mounts.values(), key=lambda each: each.path.split("/"))))


def _read_resolver_file(mount: Mount) -> str:
    is_file = mount.path == _RESOLVER_FILE
    folder, path = os.path.split(mount.data) if is_file else (mount.data, moved(_RESOLVER_FILE, mount.path, "/"))
    with folders.closing(os.open(folder, os.O_RDONLY | os.O_DIRECTORY)) as root:
        return read_file(root, path, _MAX_RESOLVER_BYTES).decode(errors="replace").replace("\0", "")


def _name_server(line: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    found = re.match(r"nameserver\s+([0-9A-Fa-f.:]+)(?:\s|$)", line)
    try:
        return ipaddress.ip_address(found[1]) if found else None
    except ValueError:
        return None
