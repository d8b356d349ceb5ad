"""Puts the shim and the PID holder into the namespaces that the bundle names.

The sandbox nests its own inside them. They matter for the network, and to other containers that join this one's.

A workload's PID, IPC, cgroup and mount namespaces are therefore always private, and whoever shares the container's PID
namespace sees only the PID holder. The bundle's sysctls act on the net service's sockets.
"""

import fcntl
import os
import re
import socket
import struct
from pathlib import Path

from liteshield.errors import LiteShieldError, failing_as, quoted
from liteshield.oci.config import Config, refusal
from liteshield.system import kernel

_SET_INTERFACE_FLAGS, _UP = 0x8914, 0x1


def check_namespaces(config: Config) -> None:
    linux = config.linux
    if len({each.type for each in linux.namespaces}) < len(linux.namespaces):
        raise LiteShieldError("linux.namespaces has a type twice", "keep one of the two")
    # A new time namespace without offsets shows the host's clocks, so none has to be made.
    for kind in ("mount", "time"):
        if (namespace := linux.namespace(kind)) and namespace.path:
            raise refusal("linux.namespaces", f"it joins a {kind} namespace")
    for key in linux.sysctl:
        if not re.fullmatch(r"net(\.[\w-]+)+", key):
            raise refusal("linux.sysctl", f"it sets {quoted(key)}, and only net.* can be set")
        if not (network := linux.namespace("network")) or (network.path and _is_own(network.path)):
            raise refusal("linux.sysctl", f"{key} would change the host's network")


def _is_own(path: str) -> bool:
    return os.path.exists(path) and os.path.samefile(path, "/proc/self/ns/net")


def enter_namespaces(config: Config) -> None:
    shared = [each for each in config.linux.namespaces if each.type in ("network", "ipc", "uts")]
    for namespace in (each for each in shared if each.path):
        with failing_as(f"cannot enter the {namespace.type} namespace {namespace.path}"):
            kernel.enter_namespace(namespace.type, namespace.path)
    if os.geteuid() != 0:
        _gain_capabilities()
    for namespace in (each for each in shared if not each.path):
        kernel.make_namespace(namespace.type)
        if namespace.type == "network":
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        elif namespace.type == "uts" and config.hostname:
            socket.sethostname(config.hostname)
    for key, value in config.linux.sysctl.items():
        try:
            Path("/proc/sys", *key.split(".")).write_text(value)
        except OSError as error:
            raise refusal("linux.sysctl", f"cannot set {key}: {error.strerror}") from error


def _gain_capabilities() -> None:
    """An ordinary user stays who they are, in a user namespace that lets them make the others."""
    uid, gid = os.geteuid(), os.getegid()
    kernel.make_namespace("user")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
        Path("/proc/self", name).write_text(text)
