"""The folders that a service goes on to use, beyond the files that it used while it was recorded."""

import contextlib
import os
import pwd
import re
import stat
from collections.abc import Collection, Iterator
from typing import NamedTuple

from liteshield.policy.host_paths import holds_credentials, is_shared, is_system, sensitive_paths
from liteshield.system.paths import parent, within

_PAGE = re.compile(r".*\.(?:html?|css|m?js|php|png|jpe?g|gif|svg|ico|webp|woff2?)", re.IGNORECASE | re.DOTALL)
_SITE = re.compile(r"(/var/www/[^/]+|/srv/(?:www|http))/.*", re.DOTALL)
_SETTINGS = re.compile(r"(/etc/([^/]+))/.*", re.DOTALL)
_DOT_FOLDER = re.compile(r"(/var/lib/[^/]+)/\..+", re.DOTALL)
_SIGNS_OF_A_PROJECT = (".env", ".git")
_SHORTEST_NAME = 3


class Server(NamedTuple):
    """A workload that listens for clients."""

    names: Collection[str]
    """Those of its programs and of its unit."""
    accounts: Collection[pwd.struct_passwd]
    """Those that it starts as or switches to."""

    def is_named_like(self, path: str) -> bool:
        """Whether the path is in its folder of /etc, as /etc/redis is redis-server's."""
        found = _SETTINGS.fullmatch(path)
        stems = {_stem(os.path.basename(name)) for name in self.names}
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
    .config there. A folder that only holds the data folders of several servers, as PostgreSQL's does, is neither.
    """
    folders = {parent(path) for path in read if os.path.isfile(path)}
    folders |= {found[1] for path in written if (found := _DOT_FOLDER.fullmatch(path))}
    for folder in sorted(folder for folder in folders if parent(folder) == "/var/lib"):
        if any(_is_made_for(account, folder) for account in server.accounts) and not is_foreign(folder):
            yield folder


def is_foreign(folder: str) -> bool:
    """Whether writing there would endanger the host or its other programs."""
    is_sensitive = any(sensitive_paths(folder)) or holds_credentials(folder)
    return is_system(folder) or is_shared(folder, writable=True) or is_sensitive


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
    return found[1] if found and server.is_named_like(path) else ""


def _pages_folder(path: str, workdir: str) -> str:
    if site := _SITE.fullmatch(path):
        return site[1]
    folder = parent(path)
    if not _PAGE.fullmatch(path) or within(workdir, folder):
        return ""
    return "" if any(os.path.lexists(os.path.join(folder, name)) for name in _SIGNS_OF_A_PROJECT) else folder
