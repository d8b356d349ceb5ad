"""Who a container's process is, on the host and in its own eyes.

A sandbox's own users confine nothing, so a process that is not root becomes that user on the host, and the kernel
checks its access to files.

Of the bundle's capabilities, root keeps CAP_CHOWN, CAP_DAC_OVERRIDE and CAP_FOWNER over files, and anybody keeps
CAP_NET_BIND_SERVICE. With CAP_SETUID, CAP_SETGID and CAP_CHOWN, root may switch to the image's users. No other
capability is given, and no_new_privs is always on. In a user namespace the process is its mapped user, and reaches no
other mapped user's files.
"""

import itertools
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from liteshield.compiler.plan import HostUser
from liteshield.compiler.planner import MAX_USERS
from liteshield.images.accounts import read_accounts
from liteshield.oci.config import IdMapping, Linux, Process, refusal
from liteshield.system import folders, kernel

# The fs service would otherwise keep these for root.
_FILE_CAPABILITIES = frozenset({"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER"})
_SWITCHING = frozenset({"CAP_SETUID", "CAP_SETGID", "CAP_CHOWN"})
_IDS_BELOW = 10**9


class Identity(NamedTuple):
    host: HostUser
    shown: str | None
    """UID:GID, if a user namespace makes it differ from the host's."""
    capabilities: frozenset[str]
    may_switch: bool
    """To the other users of its image."""

    @property
    def file_capabilities(self) -> int:
        return sum(1 << kernel.CAPABILITIES[name] for name in _FILE_CAPABILITIES & self.capabilities)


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


class ImageUsers(NamedTuple):
    pairs: tuple[str, ...]
    """UID:GID pairs that cover the image's users and groups. If there are too many, the last ones count."""
    homes: dict[int, str]


def read_users(root: str) -> ImageUsers:
    with folders.opened(root) as tree:
        users, groups = read_accounts(tree)
    uids, gids = _last_distinct(user.uid for user in users), _last_distinct(group.gid for group in groups)
    pairs = tuple(f"{uid}:{gid}" for uid, gid in itertools.zip_longest(uids, gids, fillvalue=0))
    return ImageUsers(pairs, {user.uid: user.home for user in reversed(users) if user.home})


def _last_distinct(numbers: Iterable[int]) -> list[int]:
    return list(dict.fromkeys(number for number in numbers if number < _IDS_BELOW))[-MAX_USERS:]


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
