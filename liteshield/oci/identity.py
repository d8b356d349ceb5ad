"""Who a container's process is, on the host and in its own eyes.

A sandbox's own users confine nothing, so a process that is not root becomes that user on the host, and the kernel
checks its access to files.
"""

import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from liteshield.compiler.plan import HostUser
from liteshield.compiler.planner import MAX_USERS
from liteshield.images.root import read_file
from liteshield.oci.config import IdMapping, Linux, Process, refusal
from liteshield.system import folders

# With their numbers. The fs service would otherwise keep these for root.
_FILE_CAPABILITIES = {"CAP_CHOWN": 0, "CAP_DAC_OVERRIDE": 1, "CAP_FOWNER": 3}
_SWITCHING = frozenset({"CAP_SETUID", "CAP_SETGID", "CAP_CHOWN"})
_MAX_ACCOUNTS_BYTES = 4 << 20
_ENTRY = r"(?m)^[^:\n]+:[^:\n]*:([0-9]{1,9}):"


class Identity(NamedTuple):
    host: HostUser
    shown: str | None
    """UID:GID, if a user namespace makes it differ from the host's."""
    capabilities: frozenset[str]
    may_switch: bool
    """To the other users of its image."""

    @property
    def file_capabilities(self) -> int:
        return sum(1 << number for name, number in _FILE_CAPABILITIES.items() if name in self.capabilities)


def identity_of(process: Process, linux: Linux) -> Identity:
    user, namespace = process.user, linux.namespace("user")
    if namespace and namespace.path:
        raise refusal("linux.namespaces", "it joins a user namespace")
    if not namespace and (linux.uid_mappings or linux.gid_mappings):
        raise refusal("linux.uidMappings", "linux.namespaces has no user namespace")
    host = HostUser(user.uid, user.gid, user.additional_gids)
    if namespace:
        gid, *groups = (_mapped(each, linux.gid_mappings, "gid") for each in (user.gid, *user.additional_gids))
        host = HostUser(_mapped(user.uid, linux.uid_mappings, "uid"), gid, tuple(groups))
        if host.uid == 0:
            raise refusal("linux.uidMappings", f"user {user.uid} would be the runtime's root, with more rights")
    own = {os.getegid(), *os.getgroups()}
    if os.geteuid() != 0 and ((host.uid, host.gid) != (os.geteuid(), os.getegid()) or set(host.groups) - own):
        hint = "run it as root, or map the user to your own, as `runc spec --rootless` does"
        raise refusal("process.user", f"only root can act as {host.uid}:{host.gid} or take other groups", hint)
    sets = process.capabilities
    held: frozenset[str] = frozenset()
    if sets:
        held = sets.bounding & sets.permitted & (sets.effective if user.uid == 0 else sets.ambient)
    return Identity(host, f"{user.uid}:{user.gid}" if namespace else None, held, user.uid == 0 and held >= _SWITCHING)


def _mapped(number: int, mappings: Sequence[IdMapping], kind: str) -> int:
    for mapping in mappings:
        if 0 <= number - mapping.container_id < mapping.size:
            return mapping.host_id + number - mapping.container_id
    raise refusal("process.user", f"linux.{kind}Mappings does not map {number}", "map it, or choose another user")


class Accounts(NamedTuple):
    users: tuple[str, ...]
    """UID:GID pairs that cover the image's users and groups. If there are too many, the last ones count."""
    homes: dict[int, str]


def read_accounts(root: str) -> Accounts:
    with folders.closing(os.open(root, os.O_RDONLY | os.O_DIRECTORY)) as tree:
        passwd, group = (
            read_file(tree, path, _MAX_ACCOUNTS_BYTES).decode(errors="replace").replace("\0", "")
            for path in ("/etc/passwd", "/etc/group")
        )
    pairs = itertools.zip_longest(_numbers(passwd), _numbers(group), fillvalue=0)
    homes = re.findall(rf"{_ENTRY}[^:\n]*:[^:\n]*:([^:\n]+)", passwd)
    return Accounts(tuple(f"{uid}:{gid}" for uid, gid in pairs), {int(uid): home for uid, home in reversed(homes)})


def _numbers(accounts: str) -> list[int]:
    return list(dict.fromkeys(map(int, re.findall(_ENTRY, accounts))))[-MAX_USERS:]


def take_groups(identity: Identity) -> None:
    """For the launchers that this process starts as root. They take any other user's groups themselves."""
    host = identity.host
    if host.uid != 0:
        return
    os.setresgid(host.gid, host.gid, host.gid)
    try:
        os.setgroups(host.groups)
    except PermissionError:
        # In a user namespace of one ID nobody can give up the caller's groups.
        if set(host.groups) - {host.gid}:
            raise
