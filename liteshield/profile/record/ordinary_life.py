"""The folders that a service goes on to use, beyond the files that it used while it was recorded."""

import os
import re
from collections.abc import Collection, Iterator

from liteshield.policy.host_paths import holds_credentials, is_system, sensitive_paths
from liteshield.system.paths import parent, within

_PAGE = re.compile(r".*\.(?:html?|css|m?js|php|png|jpe?g|gif|svg|ico|webp|woff2?)", re.IGNORECASE | re.DOTALL)
_SITE = re.compile(r"(/var/www/[^/]+|/srv/(?:www|http))/.*", re.DOTALL)
_SETTINGS = re.compile(r"(/etc/([^/]+))/.*", re.DOTALL)
_SIGNS_OF_A_PROJECT = (".env", ".git")
_SHORTEST_NAME = 3


def folders_to_read(files: Collection[str], programs: Collection[str], workdir: str) -> Iterator[str]:
    """Those with a server's other pages, and with the settings that an edit or an upgrade may bring in."""
    names = {_stem(os.path.basename(program)) for program in programs}
    for folder in sorted({_settings_folder(path, names) or _pages_folder(path, workdir) for path in files} - {""}):
        if not any(sensitive_paths(folder)) and not holds_credentials(folder):
            yield folder


def is_log_folder(folder: str) -> bool:
    """Rotation renames a log, and leaves it to the service to make the next."""
    is_named = os.path.basename(folder) in ("log", "logs") or within(folder, "/var/log")
    return is_named and not is_system(folder)


def _stem(name: str) -> str:
    return re.split("[^a-z]", name.lower())[0]


def _settings_folder(path: str, programs: Collection[str]) -> str:
    """A folder of /etc is the service's if it is named like one of its programs, as /etc/redis is like redis-server."""
    found = _SETTINGS.fullmatch(path)
    if not found:
        return ""
    pairs = (sorted((_stem(found[2]), program), key=len) for program in programs)
    return found[1] if any(len(short) >= _SHORTEST_NAME and long.startswith(short) for short, long in pairs) else ""


def _pages_folder(path: str, workdir: str) -> str:
    if site := _SITE.fullmatch(path):
        return site[1]
    folder = parent(path)
    if not _PAGE.fullmatch(path) or within(workdir, folder):
        return ""
    return "" if any(os.path.lexists(os.path.join(folder, name)) for name in _SIGNS_OF_A_PROJECT) else folder
