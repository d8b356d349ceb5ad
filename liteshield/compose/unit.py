"""Renders the systemd unit of a composition."""

import os
import pwd
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import jinja2

from liteshield import resources
from liteshield.compose.unit_needs import Needs
from liteshield.errors import LiteShieldError, quoted

_USER = r"[A-Za-z_][A-Za-z0-9_.@-]{0,254}|[0-9]{1,10}"
_BARE = r"[A-Za-z0-9_/.=+-]+"
_ESCAPES = {"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"}


@dataclass(frozen=True)
class Unit:
    """Paths are absolute."""

    name: str
    file: str
    executable: str
    needs: Needs
    user: str | None = None
    host_user: str | None = None
    audit: bool = False
    events: str | None = None
    state_directory: str | None = None
    user_manager: bool = False


def render_unit(unit: Unit) -> str:
    for user in (unit.user, unit.host_user):
        if user is not None and not re.fullmatch(_USER, user):
            raise LiteShieldError(f"{quoted(user)} is not a user's name", "give a name or a numeric ID")
    if not unit.executable.isprintable() or re.search(r"""["'\\$]""", unit.executable):
        message = f"systemd cannot run {quoted(unit.executable)}, for the quotes, $, \\ or control characters in it"
        raise LiteShieldError(message, "link it from a plainer path, and name that with --executable")
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters["word"] = _word
    return environment.from_string(resources.data("compose.service.j2").read_text()).render(unit=unit)


def remarks_on(unit: Unit, is_for_this_host: bool, written: Iterable[str]) -> Iterator[str]:
    """What to know before installing it."""
    user = unit.user or unit.host_user
    if user is None and not unit.user_manager:
        yield (
            f"the unit runs as root, so whoever can edit {unit.file} can act as root; "
            "choose another user with --user NAME, or your own systemd with --user-manager"
        )
    elif user and is_for_this_host and not user.isdigit():
        try:
            account = pwd.getpwnam(user)
        except KeyError:
            yield f"this host has no user {user}; make it before the unit starts"
            return
        for path in written:
            if os.path.exists(path) and not _mode_lets_write(account, os.stat(path)):
                yield f"{user} cannot write to {path}; give it to that user with `chown -R` before the unit starts"


def _mode_lets_write(account: pwd.struct_passwd, status: os.stat_result) -> bool:
    if account.pw_uid in (0, status.st_uid):
        return True
    is_in_group = status.st_gid in os.getgrouplist(account.pw_name, account.pw_gid)
    return bool(status.st_mode & (stat.S_IWGRP if is_in_group else stat.S_IWOTH))


def _word(text: str) -> str:
    """One argument of a command line, in which systemd expands nothing."""
    if re.fullmatch(_BARE, text):
        return text
    return '"' + "".join(_ESCAPES.get(letter) or _visible(letter) for letter in text) + '"'


def _visible(letter: str) -> str:
    return letter if letter.isprintable() else "".join(f"\\x{byte:02x}" for byte in os.fsencode(letter))
