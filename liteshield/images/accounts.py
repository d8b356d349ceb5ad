"""The users and groups of an image or of a container's root. A confined child reads the two files."""

import re
from typing import NamedTuple

from liteshield.confinement import read_confined
from liteshield.system.links import read_in_root

ID = "[0-9]{1,10}"

_MOST_BYTES = 4 << 20


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    home: str


class Group(NamedTuple):
    name: str
    gid: int
    members: list[str]


class Accounts(NamedTuple):
    """Both are in their file's order."""

    users: list[Account]
    groups: list[Group]


def read_accounts(root: int) -> Accounts:
    users, groups = read_confined("liteshield-img", "reading an image's users", root, lambda: _parse(root))
    return Accounts(
        [Account(str(name), int(uid), int(gid), str(home)) for name, uid, gid, home in users],
        [Group(str(name), int(gid), str(members).split(",")) for name, gid, members in groups],
    )


def _parse(root: int) -> object:
    passwd, group = (read_in_root(root, path, _MOST_BYTES) for path in ("/etc/passwd", "/etc/group"))
    users = re.findall(rf"(?m)^([^:\n]+):[^:\n]*:({ID}):({ID}):[^:\n]*:([^:\n]*)", passwd)
    return users, re.findall(rf"(?m)^([^:\n]+):[^:\n]*:({ID})(?::([^:\n]*)|$)", group)
