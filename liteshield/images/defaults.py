"""Fills in what a policy leaves to the image at its root: the command, variables, working directory and user."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from liteshield.compiler.plan import Image, Plan
from liteshield.compiler.planner import MAX_USERS
from liteshield.errors import Origin, quoted
from liteshield.images.accounts import ID, Account, read_accounts
from liteshield.images.errors import ImageError
from liteshield.images.manifest import Settings
from liteshield.policy.command import program_of
from liteshield.system.paths import normal

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MAX_GROUPS = 64
_MAX_ID = (1 << 32) - 2


class _Lookup:
    def __init__(self, tree: int) -> None:
        users, groups = read_accounts(tree)
        self._users = [*users, Account("root", 0, 0, "/")]
        self._groups = {"root": 0} | {group.name: group.gid for group in reversed(groups)}
        self._listed_groups = groups

    def find(self, text: str, stated_by: str) -> Account:
        """`text` is USER or USER:GROUP, each a name or a number. A number need not be listed."""
        user, _, group = text.partition(":")
        user = user or "0"
        if re.fullmatch(ID, user):
            account = next((each for each in self._users if each.uid == int(user)), Account("", int(user), 0, "/"))
        elif named := [each for each in self._users if each.name == user]:
            account = named[0]
        else:
            raise ImageError(f"its /etc/passwd has no user {quoted(user)} ({stated_by})", "set `user` to UID:GID")
        if group and not re.fullmatch(ID, group) and group not in self._groups:
            raise ImageError(f"its /etc/group has no group {quoted(group)} ({stated_by})", "set `user` to UID:GID")
        if group:
            account = account._replace(gid=int(group) if re.fullmatch(ID, group) else self._groups[group])
        if max(account.uid, account.gid) > _MAX_ID:
            raise ImageError(f"the IDs of {quoted(text)} are too large ({stated_by})", "set `user` to UID:GID")
        return account

    def besides(self, known: Sequence[Account]) -> list[Account]:
        """The other accounts, each pair of IDs once."""
        others = {(each.uid, each.gid): each for each in self._users if max(each.uid, each.gid) <= _MAX_ID}
        for account in known:
            others.pop((account.uid, account.gid), None)
        if len(known) + len(others) > MAX_USERS + 1:
            hint = "remove `accounts`, and list those that the workload needs in `users`"
            raise ImageError(f"it has more accounts than the {MAX_USERS} that `users` takes", hint)
        return list(others.values())

    def further_groups(self, account: Account) -> tuple[int, ...]:
        listed = (group.gid for group in self._listed_groups if account.name and account.name in group.members)
        gids = tuple(gid for gid in dict.fromkeys(listed) if gid != account.gid)
        if len(gids) >= _MAX_GROUPS or max(gids, default=0) > _MAX_ID:
            message = f"{quoted(account.name)} is in over {_MAX_GROUPS} groups, or in one whose ID is too large"
            raise ImageError(message, "set `user` to UID:GID")
        return gids


def with_defaults(plan: Plan, image: Image, settings: Settings, tree: int, origin: Origin) -> Plan:
    accounts = _Lookup(tree)
    user, user_origin = plan.user or (settings.user or "0", None)
    account = accounts.find(user, str(user_origin or "its own default"))
    further = [(accounts.find(name, str(where)), where) for name, where in plan.users]
    if image.lists_accounts:
        further += [(each, origin) for each in accounts.besides([account, *(each for each, _ in further)])]
    own = [entry.partition("=") for entry in settings.environment or ()]
    environment = {
        "PATH": _PATH,
        "HOME": account.home or "/",
        **{name: value for name, equals, value in own if name and equals},
        **dict(plan.environment),
    }
    for secret in plan.secrets:
        environment.pop(secret.variable or "", None)
    entrypoint = [] if settings.entrypoint == [""] else settings.entrypoint or []
    command = plan.command or (*entrypoint, *(settings.arguments or ()))
    if plan.command and image.keeps_entrypoint:
        command = (*entrypoint, *plan.command)
    workdir = normal(settings.workdir or "")
    return replace(
        plan,
        command=command,
        workload=plan.workload if command == plan.command else os.path.basename(program_of(command)) or plan.workload,
        environment=tuple(sorted(environment.items())),
        workdir=workdir if plan.leaves_workdir else plan.workdir,
        user=(f"{account.uid}:{account.gid}", user_origin or origin),
        # The image specification gives a user that is stated with a group no other.
        user_groups=() if user.partition(":")[2] else accounts.further_groups(account),
        users=tuple((f"{each.uid}:{each.gid}", where) for each, where in further),
    )
