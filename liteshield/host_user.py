"""Looks up the user that a sandbox started by root acts as."""

import os
import pwd
import re

from liteshield.compiler.plan import HostUser
from liteshield.errors import LiteShieldError, quoted

_MAX_GROUPS = 1024


def find_host_user(text: str, to_launch: bool = True) -> HostUser:
    """`text` is a name or UID[:GID]. If the sandbox is `to_launch` from this process, it must be able to."""
    user = _look_up(text)
    if to_launch and os.geteuid() not in (0, user.uid):
        raise LiteShieldError(f"only root can act as the user {quoted(text)}", "run it as root, or without --host-user")
    return user


def _look_up(text: str) -> HostUser:
    numbers = re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,9}))?", text)
    if numbers and numbers[2]:
        return HostUser(int(numbers[1]), int(numbers[2]), ())
    try:
        entry = pwd.getpwuid(int(text)) if numbers else pwd.getpwnam(text)
    except (KeyError, ValueError):
        hint = "create it with `useradd --system`, or write UID:GID"
        raise LiteShieldError(f"this host has no user {quoted(text)}", hint) from None
    return HostUser(entry.pw_uid, entry.pw_gid, tuple(os.getgrouplist(entry.pw_name, entry.pw_gid)[:_MAX_GROUPS]))
