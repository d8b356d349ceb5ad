"""The AppArmor and seccomp profiles that let LiteShield run on a host that keeps user namespaces from it."""

import errno
import json
import os
import socket
from collections.abc import Sequence

from liteshield import resources
from liteshield.errors import LiteShieldError, quoted
from liteshield.policy.catalogue import DEFAULT_GROUP, catalogue

_BEYOND_DEFAULT = {
    "namespaces": ("unshare", "setns", "sethostname"),
    "mounts": ("mount", "umount2", "pivot_root", "open_tree", "move_mount", "mount_setattr"),
    "new file systems": ("fsopen", "fspick", "fsconfig", "fsmount"),
    "confinement": ("seccomp", "landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"),
    "the doorbell": ("epoll_wait_old",),
    "the recorder and the host engine's broker": ("ptrace", "process_vm_readv", "process_vm_writev"),
    "the host engine's sockets": ("kcmp", "pidfd_getfd", "chroot"),
}
"""What LiteShield's own processes need besides the calls that a workload may make."""

_FIRST_ARGUMENTS = {
    "socket": (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK, socket.AF_PACKET),
    "personality": (0, 0xFFFFFFFF),  # the usual one, which the kvm engine sets, and the query
}
_PATTERN_SYMBOLS = frozenset('"\\*?[]{},^@')


def launcher_apparmor(bundles: Sequence[str]) -> str:
    """It attaches to this installation's launcher, and to that of each bundle."""
    programs = [str(resources.native("launcher")), *map(_bundle_launcher, bundles)]
    # AppArmor sees a program by its path without links.
    paths = sorted({_literal(os.path.realpath(program)) for program in programs})
    attachment = paths[0] if len(paths) == 1 else "/{" + ",".join(path[1:] for path in paths) + "}"
    return resources.data("hosts/launcher.apparmor").read_text().replace("@ATTACHMENT@", attachment)


def _bundle_launcher(folder: str) -> str:
    if not all(os.path.isfile(os.path.join(folder, name)) for name in ("run", "plan")):
        raise LiteShieldError(f"{quoted(folder)} is not a bundle", "give a folder that `liteshield compile` wrote")
    return os.path.join(folder, "run")


def _literal(path: str) -> str:
    if not path.isprintable() or _PATTERN_SYMBOLS & set(path):
        hint = "move it to a path without quotes, commas, brackets, wildcards, @ or control characters"
        raise LiteShieldError(f"AppArmor would take {quoted(path)} for a pattern", hint)
    return path


def container_apparmor() -> str:
    return resources.data("hosts/container.apparmor").read_text()


def container_seccomp() -> str:
    """For Docker, Podman and Kubernetes, none of which can add to its default profile."""
    names = {*catalogue().expand(DEFAULT_GROUP), *(name for calls in _BEYOND_DEFAULT.values() for name in calls)}
    entries = [
        {"names": sorted(names - _FIRST_ARGUMENTS.keys()), "action": "SCMP_ACT_ALLOW"},
        *(
            {"names": [name], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "value": value, "op": "SCMP_CMP_EQ"}]}
            for name, values in _FIRST_ARGUMENTS.items()
            for value in values
        ),
    ]
    profile = {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": errno.ENOSYS, "syscalls": entries}
    return json.dumps(profile, indent=2) + "\n"
