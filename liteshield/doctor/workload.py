"""Checks what one plan needs of the host: its mount sources, programs, ports, secrets and limits."""

import errno
import os
import socket
import stat
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from liteshield.compiler.lookup import find_program
from liteshield.compiler.plan import Image, Mount, Plan, Plugin, Secret
from liteshield.compiler.tree import Tree
from liteshield.doctor.check import Check
from liteshield.doctor.host_engine import check_engine
from liteshield.doctor.kvm import check_kvm
from liteshield.doctor.limits import check_limits
from liteshield.doctor.stack import check_stack
from liteshield.doctor.volumes import check_volumes
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.command import program_of
from liteshield.policy.host_paths import is_system
from liteshield.policy.models import CommandWord
from liteshield.policy.values import PublishedPort

_SOURCE_FIXES = {
    "host": "create it, correct `source` or set optional: true",
    "ext2": "make it with `liteshield volume create`, or correct `source`",
}
_PORT_FIXES = {
    errno.EADDRINUSE: "stop what listens there, or publish another host port",
    errno.EACCES: "publish a host port from 1024 up, or lower net.ipv4.ip_unprivileged_port_start",
}


def check_workload(plan: Plan, held: Collection[str] = (), health_check: Sequence[CommandWord] = ()) -> list[Check]:
    """`held` are the ports that its composition has published already."""
    sources = [mount for mount in plan.mounts if mount.type in ("host", "overlay", "ext2", "plugin") and mount.data]
    checks = [_source(mount) for mount in sources if not (mount.optional or mount.create) or os.path.exists(mount.data)]
    checks += [_new_source(mount) for mount in sources if mount.create and not os.path.exists(mount.data)]
    # One line stands for the sources that are fine, since a preset alone brings dozens.
    failed = [check for check in checks if check.status != "ok"]
    summary = failed or [Check("mount sources", "ok", f"{len(checks)} found")]
    ports = [_port(port, origin) for port, origin in plan.host_ports if str(port) not in held]
    return [
        *summary,
        *_program(plan, "command", plan.command),
        *_program(plan, "health check", health_check),
        *(_image(plan, image) for image in plan.images),
        *map(_plugin, plan.plugins),
        *ports,
        *check_engine(plan),
        *check_volumes(plan),
        *check_stack(plan),
        *([check_kvm()] if plan.engine == "kvm" else []),
        *map(_secret, plan.all_secrets),
        *([_gateway(plan)] if plan.gateway else []),
        *check_limits(plan),
    ]


def _program(plan: Plan, name: str, command: Sequence[CommandWord]) -> Iterator[Check]:
    """One that is outside the mounts is lint's to find, on any machine."""
    program = program_of(command)
    if not program or not (places := find_program(plan, Tree(plan.mounts), program).missing):
        return
    if own := [place for place in places if not is_system(place)]:
        detail = f"{program} is not at {' or '.join(own)}"
        yield Check(name, "warning", detail, "put it there, unless a job does before the workload starts")
    else:
        yield Check(name, "failed", f"{program} is not installed on this host", "install it, or correct the command")


def _image(plan: Plan, image: Image) -> Check:
    from liteshield.images.mounting import check_image

    name = f"image at {image.path}"
    try:
        check_image(plan, image)
    except LiteShieldError as error:
        return Check(name, "failed", error.message, f"{error.hint} ({error.origin})")
    return Check(name, "ok")


def _gateway(plan: Plan) -> Check:
    from liteshield.compiler.gateway_code import find_code

    try:
        find_code(None)
    except LiteShieldError as error:
        return Check("gateway", "failed", error.message, error.hint)
    for rule in plan.request_rules:
        if rule.ca and not (os.path.isfile(rule.ca) and os.access(rule.ca, os.R_OK)):
            return Check("gateway", "failed", f"{rule.ca} is not a readable file", f"correct `ca` ({rule.origin})")
    return Check("gateway", "ok")


def _secret(secret: Secret) -> Check:
    name = f"secret {secret.name}"
    if secret.kind == "variable":
        failure = "" if secret.source in os.environ else f"the variable {secret.source} is not set"
        return Check.of(name, failure, f"set it in the environment that starts the sandbox ({secret.origin})")
    if not os.path.isfile(secret.source) or not os.access(secret.source, os.R_OK):
        return Check(name, "failed", f"{secret.source} is not a readable file", f"correct `file` ({secret.origin})")
    if os.stat(secret.source).st_mode & stat.S_IROTH:
        return Check(name, "warning", f"{secret.source} is readable by every user", "give it the mode 0600")
    return Check(name, "ok")


def _plugin(plugin: Plugin) -> Check:
    can_run = os.path.isfile(plugin.program) and os.access(plugin.program, os.X_OK)
    failure = "" if can_run else f"{plugin.program} is not an executable file"
    return Check.of(f"plugin at {plugin.path}", failure, f"build it, or correct `program` ({plugin.origin})")


def _source(mount: Mount) -> Check:
    name = f"source of {mount.path}"
    try:
        os.stat(mount.data)
    except OSError as error:
        fix = f"{_SOURCE_FIXES.get(mount.type, 'create it, or correct `source`')} ({mount.origin})"
        return Check(name, "failed", f"{mount.data}: {error.strerror}", fix)
    if not os.access(mount.data, os.X_OK if os.path.isdir(mount.data) else os.R_OK):
        return Check(name, "failed", f"{mount.data} is not readable", f"give this user access to it ({mount.origin})")
    if mount.type == "overlay":
        failure = "" if os.path.isdir(mount.data) else f"{mount.data} is not a folder"
        return Check.of(name, failure, f"give the folder that holds it ({mount.origin})")
    failure = f"{mount.data} is not writable" if mount.writable and not os.access(mount.data, os.W_OK) else ""
    return Check.of(name, failure, f"give this user access to it, or set mode: ro ({mount.origin})")


def _new_source(mount: Mount) -> Check:
    above = next(folder for folder in Path(mount.data).parents if os.path.exists(folder))
    can_create = os.path.isdir(above) and os.access(above, os.W_OK | os.X_OK)
    failure = "" if can_create else f"{mount.data} cannot be created in {above}"
    return Check.of(f"source of {mount.path}", failure, f"create it yourself, or correct `source` ({mount.origin})")


def _port(port: PublishedPort, origin: Origin) -> Check:
    check = check_port(port)
    return check._replace(fix=f"{check.fix} ({origin})") if check.status == "failed" else check


def check_port(port: PublishedPort) -> Check:
    name = f"port {port.host_endpoint}"
    try:
        kind = socket.SOCK_STREAM if port.protocol == "tcp" else socket.SOCK_DGRAM
        with socket.socket(socket.AF_INET6 if ":" in port.host_address else socket.AF_INET, kind) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, port.protocol == "tcp")
            listener.bind((port.host_address, port.host_port))
    except OSError as error:
        fix = _PORT_FIXES.get(error.errno or 0, "publish on an address that this host has")
        return Check(name, "failed", error.strerror or str(error), fix)
    return Check(name, "ok", "free")
