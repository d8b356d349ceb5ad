"""Chooses `user` and `users` from the identities that a workload switched or chowned to.

Calls that failed add nothing. A user is listed by its name, or as UID:GID if it has none or goes with another group. A
further group is listed with its user if it has rights to a file that was used. A server that switches users also gets
the accounts and groups that it looks up without becoming them, since the replay's /etc/passwd and /etc/group hold only
those that are listed.
"""

import contextlib
import grp
import os
import pwd
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from liteshield.compiler.planner import MAX_USERS
from liteshield.profile.record.events import Call
from liteshield.profile.record.notes import Notes

USERS_FILE, GROUPS_FILE = "/etc/passwd", "/etc/group"
_PACKAGES_IDS = range(101, 1000)
"""Accounts with lower ones have common words for names, such as `mail` and `users`."""
_LARGEST_SETTINGS = 1 << 20
# How many of the first arguments are IDs.
_USER_SWITCHES = {"setuid": 1, "setreuid": 2, "setresuid": 3, "setfsuid": 1}
_GROUP_SWITCHES = {"setgid": 1, "setregid": 2, "setresgid": 3, "setfsgid": 1}
SWITCHES = (*_USER_SWITCHES, *_GROUP_SWITCHES)
# The position of the owner, which the group follows.
_CHOWNS = {"chown": 1, "lchown": 1, "fchown": 1, "fchownat": 2}
_UNCHANGED = 0xFFFFFFFF
_ACCOUNT = re.compile(r"(?m)^([A-Za-z_][A-Za-z0-9_.-]{0,31}):[^:\n]*:([0-9]+):([0-9]+):")


class LookedUp(NamedTuple):
    """What the workload has to find in /etc/passwd and /etc/group. A look-up makes no syscall of its own."""

    users: Collection[str]
    groups: Collection[int]


class IdentityUse:
    def __init__(self, uid: int, gid: int, starts_as_account: bool = False) -> None:
        """`uid` and `gid` are those that the workload starts with, as the caller or as a unit's account."""
        self._starts_as_account = starts_as_account
        self._uid, self._gid = uid, gid
        self._users: dict[int, int | None] = {}
        """Each user, with the first group that went with it."""
        self._groups: set[int] = set()
        self._group_of_task: dict[int, int] = {}

    def observe(self, name: str, call: Call) -> None:
        # These two report no failure.
        if call.result < 0 or (name in ("setfsuid", "setfsgid") and self._uid != 0):
            return
        if name in _CHOWNS:
            position = _CHOWNS[name]
            groups = _ids(call, position + 1, 1)
            self._groups.update(groups)
            self._add_users(_ids(call, position, 1), groups[0] if groups else None)
        elif name in _GROUP_SWITCHES:
            for gid in _ids(call, 0, _GROUP_SWITCHES[name]):
                self._groups.add(gid)
                self._group_of_task[call.task] = gid
        elif name in _USER_SWITCHES:
            self._add_users(_ids(call, 0, _USER_SWITCHES[name]), self._group_of_task.get(call.task))

    def accounts(self) -> list[pwd.struct_passwd]:
        """Those that the workload started as, switched to or gave files to."""
        found = []
        for uid in sorted({self._uid, *self._users}):
            with contextlib.suppress(KeyError):
                found.append(pwd.getpwuid(uid))
        return found

    def keys(self, paths: Iterable[str], looked_up: LookedUp, notes: Notes) -> dict[str, object]:
        """The policy's keys. A workload that stayed itself needs none. `paths` are those that it used."""
        accounts, users, covered = _accounts(), [], {self._gid}
        for uid, gid in sorted(self._users.items()):
            name, usual = accounts.get(uid, (str(uid), uid))
            users.append(name if gid in (None, usual) else f"{uid}:{gid}")
            covered.add(usual if gid is None else gid)
        users += [f"{self._uid}:{gid}" for gid in sorted(self._groups - covered)]
        users = list(dict.fromkeys([*users, *self._memberships(accounts, paths)]))
        listed = {*covered, *(int(user.partition(":")[2]) for user in users if ":" in user)}
        if users and self._uid == 0:
            users += [f"0:{gid}" for gid in sorted(looked_up.groups) if gid not in listed]
            users += sorted(set(looked_up.users) - {account.pw_name for account in self.accounts()})
        if len(users) > MAX_USERS:
            message = f"the workload uses {len(users)} further identities, and `users` takes {MAX_USERS}"
            notes.add(message, "the rest are left out, so switching or chowning to them fails")
        if not users:
            return {}
        # Whoever replays it, only a workload that sees itself as root may switch or give files away.
        root = "root" if self._gid == 0 else f"0:{self._gid}"
        return {"user": root if self._uid == 0 else None, "users": users[:MAX_USERS]}

    def _memberships(self, accounts: dict[int, tuple[str, int]], paths: Iterable[str]) -> Iterator[str]:
        """The further groups through which a user may have reached a file, as PostgreSQL does its TLS key."""
        members = sorted({*self._users, *([self._uid] if self._starts_as_account else [])} & accounts.keys())
        owning = _groups_with_rights(paths) if members else set()
        for uid in members:
            name, usual = accounts[uid]
            yield from (f"{uid}:{gid}" for gid in sorted(owning.intersection(os.getgrouplist(name, usual)) - {usual}))

    def _add_users(self, uids: list[int], gid: int | None) -> None:
        for uid in uids:
            if uid != self._uid and self._users.get(uid) is None:
                self._users[uid] = gid


def named_in(settings: Iterable[str]) -> LookedUp:
    """The users and groups of packages that these files name outside their comments, as for the owner of a log."""
    words = set()
    for path in settings:
        with contextlib.suppress(OSError):
            if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SETTINGS:
                words.update(
                    re.findall(r"[\w./-]+", re.sub(r"(?m)(#|^\s*;).*", "", Path(path).read_text(errors="replace")))
                )
    users = {name: gid for uid, (name, gid) in _accounts().items() if uid in _PACKAGES_IDS and name in words}
    groups = {group.gr_gid for group in grp.getgrall() if group.gr_gid in _PACKAGES_IDS and group.gr_name in words}
    return LookedUp(set(users), groups - set(users.values()))


def groups_of_files(paths: Iterable[str], mentioned: Callable[[set[str]], set[str]]) -> set[int]:
    """Those that have rights to the paths, and whose names the workload holds.

    Postfix thus finds `postdrop`, which owns a folder of its queue and which it never becomes.
    """
    named = {}
    for gid in _groups_with_rights(paths) - {0}:
        with contextlib.suppress(KeyError):
            named[grp.getgrgid(gid).gr_name] = gid
    return {named[name] for name in mentioned(set(named))}


def _groups_with_rights(paths: Iterable[str]) -> set[int]:
    """Those that may do more with one of the paths than others may."""
    groups = set()
    for path in paths:
        with contextlib.suppress(OSError):
            found = os.stat(path)
            if found.st_mode >> 3 & ~found.st_mode & 0o7:
                groups.add(found.st_gid)
    return groups


def _ids(call: Call, first: int, count: int) -> list[int]:
    numbers = (argument & _UNCHANGED for argument in call.arguments[first : first + count])
    return [number for number in numbers if number != _UNCHANGED]


def _accounts() -> dict[int, tuple[str, int]]:
    """Names and groups by UID. Only from /etc/passwd, because the launcher looks nowhere else."""
    with contextlib.suppress(OSError):
        found = _ACCOUNT.findall(Path(USERS_FILE).read_text(errors="replace"))
        return {int(uid): (name, int(gid)) for name, uid, gid in reversed(found)}
    return {}
