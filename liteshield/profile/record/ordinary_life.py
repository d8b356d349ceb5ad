"""The folders that a service goes on to use, beyond the files that it used while it was recorded.

These rules are only for a workload that listens for clients. It may read the folder of /etc that is named like its unit
or one of its programs, and the folder of its site. A site is one under /var/www, /srv/www or /srv/http, or else the
folder of a page, a script, a style sheet, a picture or a font that it read, unless that holds the working directory,
.git or .env. It may write in its folder of logs, and in its own folder of /var/lib.
"""

import contextlib
import os
import pwd
import re
import stat
from collections.abc import Collection, Iterator
from typing import NamedTuple

from liteshield.policy.host_paths import holds_credentials, is_shared, is_system, sensitive_paths
from liteshield.system.paths import parent, within

MAILBOXES, LOGS = "/var/mail", "/var/log"
_PAGE = re.compile(r".*\.(?:html?|css|m?js|php|png|jpe?g|gif|svg|ico|webp|woff2?)", re.IGNORECASE | re.DOTALL)
_SITE = re.compile(r"(/var/www/[^/]+|/srv/(?:www|http))/.*", re.DOTALL)
_SETTINGS = re.compile(r"(/etc/([^/]+))/.*", re.DOTALL)
_DOT_FOLDER = re.compile(r"(/var/lib/[^/]+)/\..+", re.DOTALL)
_SIGNS_OF_A_PROJECT = (".env", ".git")
_SHORTEST_NAME = 3


class Server(NamedTuple):
    """A workload that listens for clients."""

    programs: Collection[str]
    unit: str
    accounts: Collection[pwd.struct_passwd]
    """Those that it starts as or switches to."""
    keeps_logs: bool
    """Whether it takes the lines of other programs, as a syslog daemon does."""

    @property
    def names(self) -> set[str]:
        return {os.path.basename(name) for name in (*self.programs, self.unit) if name}

    def keeps(self, folder: str) -> bool:
        """Whether it looks after this folder for the whole host, and so makes files there that no recording shows.

        A tmpfs in its place would lose each user's first mail, and each log that was not written while recording.
        """
        return folder == MAILBOXES or (folder == LOGS and self.keeps_logs)

    def is_named_like(self, path: str) -> bool:
        """Whether the path is in its folder of /etc, as /etc/redis is redis-server's."""
        found = _SETTINGS.fullmatch(path)
        stems = set(map(_stem, self.names))
        pairs = (sorted((_stem(found[2]), stem), key=len) for stem in stems if found)
        return any(len(short) >= _SHORTEST_NAME and long.startswith(short) for short, long in pairs)


def folders_to_read(files: Collection[str], server: Server, workdir: str) -> Iterator[str]:
    """Those with a server's other pages, and with the settings that an edit or an upgrade may bring in."""
    folders = {_settings_folder(path, server) or _pages_folder(path, workdir) for path in files}
    for folder in sorted(folders - {""}):
        if not any(sensitive_paths(folder)) and not holds_credentials(folder):
            yield folder


def folders_to_write(read: Collection[str], written: Collection[str], server: Server) -> Iterator[str]:
    """Those of /var/lib that a package has made for its service's account, and that the server keeps its state in.

    It does so if it reads a file right there, as with a zone that updates will rewrite, or if it has folders such as
    .config there. So it does in the one with its very name, unless that holds what it did not use, which may be another
    server's. A folder for the data folders of several servers, as PostgreSQL's is, is none of these.
    """
    folders = {parent(path) for path in read if os.path.isfile(path)}
    folders |= {found[1] for path in written if (found := _DOT_FOLDER.fullmatch(path))}
    folders |= {folder for name in server.names if _is_all_used(folder := f"/var/lib/{name}", [*read, *written])}
    for folder in sorted(folder for folder in folders if parent(folder) == "/var/lib"):
        if any(_is_made_for(account, folder) for account in server.accounts) and not is_foreign(folder):
            yield folder


def is_foreign(folder: str) -> bool:
    """Whether writing there would endanger the host or its other programs."""
    is_sensitive = any(sensitive_paths(folder)) or holds_credentials(folder)
    return is_system(folder) or is_shared(folder, writable=True) or is_sensitive


def _is_all_used(folder: str, used: Collection[str]) -> bool:
    try:
        names = set(os.listdir(folder)) - {"lost+found"}
    except OSError:
        return False
    return all(any(within(path, os.path.join(folder, name)) for path in used) for name in names)


def _is_made_for(account: pwd.struct_passwd, folder: str) -> bool:
    with contextlib.suppress(OSError):
        found = os.stat(folder)
        by_group = found.st_gid == account.pw_gid and bool(found.st_mode & stat.S_IWGRP)
        return account.pw_uid != 0 and (found.st_uid == account.pw_uid or by_group)
    return False


def is_log_folder(folder: str) -> bool:
    """Rotation renames a log, and leaves it to the service to make the next."""
    is_named = os.path.basename(folder) in ("log", "logs") or within(folder, "/var/log")
    return is_named and not is_system(folder)


def _stem(name: str) -> str:
    return re.split("[^a-z]", name.lower())[0]


def _settings_folder(path: str, server: Server) -> str:
    found = _SETTINGS.fullmatch(path)
    # As docker-registry has /etc/docker/registry, beside Docker's own settings.
    nested = (f"/etc/{name.replace('-', '/', 1)}" for name in sorted(server.names) if "-" in name)
    own = next((folder for folder in nested if within(parent(path), folder)), "")
    return own or (found[1] if found and server.is_named_like(path) else "")


def _pages_folder(path: str, workdir: str) -> str:
    if site := _SITE.fullmatch(path):
        return site[1]
    folder = parent(path)
    if not _PAGE.fullmatch(path) or within(workdir, folder):
        return ""
    return "" if signs_of_a_project(folder) else folder


def signs_of_a_project(folder: str) -> list[str]:
    """The names in it that a workload seldom needs, and that an intruder would like to read."""
    return [name for name in _SIGNS_OF_A_PROJECT if os.path.lexists(os.path.join(folder, name))]
