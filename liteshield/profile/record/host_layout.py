"""Where a host path stands: in what `base` provides, in scratch space, or in a folder too broad to grant."""

import contextlib
import functools
import os
import pwd
from collections.abc import Callable, Collection, Iterator, Mapping

from liteshield.policy.host_paths import holds_credentials, is_system, sensitive_paths
from liteshield.policy.loader import load_policy
from liteshield.system.paths import ancestors, lineage, parent, within

_SHARED_IN_HOME = (".cache", ".config", ".local", ".local/share", ".local/state")
"""All of a user's programs keep their folders in these."""
_SHARED_ON_HOST = (
    *("/etc", "/opt", "/var", "/var/backups", "/var/cache", "/var/lib", "/var/local", "/var/log", "/var/mail"),
    *("/var/opt", "/var/spool", "/var/tmp", "/run/lock"),
)
"""And all of the host's in these."""
_VOLATILE = ("/run", "/dev/shm")
_FIRST_PERSON = 1000
_RECENT_PATHS = 1024


class HostLayout:
    """Made before the workload starts, so that it knows what the scratch folders already held."""

    def __init__(self, environment: Mapping[str, str], own_folders: Collection[str] = ()) -> None:
        """`own_folders` are known to be the workload's alone, even if one is its HOME."""
        base = load_policy("base")
        self.base_environment = base.environment
        # Beside a mount, /var/tmp is as read-only as the rest of /var.
        self._base = {path: mount.type for path, (mount, _) in base.filesystem.items() if path != "/var/tmp"}
        self.provider = functools.lru_cache(maxsize=_RECENT_PATHS)(self._find_provider)
        # A host mount whose source is missing is skipped, and the folders above it are not made.
        present = [path for path, kind in self._base.items() if kind != "host" or os.path.exists(path)]
        self._above_base = {folder for path in present for folder in ancestors(path)}
        self.tmpfs = {path for path, kind in self._base.items() if kind == "tmpfs"}
        homes = set(_homes(environment)).difference(own_folders)
        above_homes = {folder for home in homes for folder in ancestors(home)}
        shared = {os.path.realpath(os.path.join(home, name)) for home in homes for name in _SHARED_IN_HOME}
        self._broad = {"/", *self.tmpfs, *homes, *above_homes, *shared, *_SHARED_ON_HOST}
        self._only_homes = homes - above_homes - {*self.tmpfs, *_SHARED_ON_HOST}
        self._held = {folder: _listing(folder) for folder in self._broad - {"/"}}

    def _find_provider(self, path: str) -> str | None:
        """The type of the mount of `base` that shows this path."""
        return next((self._base[up] for up in lineage(path) if up in self._base), None)

    def is_synthetic(self, path: str) -> bool:
        """Whether the sandbox has its own version of this path, or none, whatever the host has there."""
        return self.provider(path) in ("proc", "sys", "dev", "view")

    def is_broad(self, path: str) -> bool:
        """Whether this is `/`, a home, a folder above one, one that all programs share, or a tmpfs of `base`."""
        return path in self._broad

    def is_data_home(self, folder: str, is_used: Callable[[str], bool]) -> bool:
        """Whether this is a HOME that is only a program's data folder. No other broad folder is ever mounted.

        It is if a service's account has it, or if it held nothing that the workload did not use.
        """
        held = self._held.get(folder)
        if folder not in self._only_homes or held is None or is_system(folder) or any(sensitive_paths(folder)):
            return False
        owners = [account.pw_uid for account in _accounts() if os.path.realpath(account.pw_dir) == folder]
        if holds_credentials(folder) or not all(0 < uid < _FIRST_PERSON for uid in owners):
            return False
        return bool(owners) or all(is_used(os.path.join(folder, name)) for name in held - {"lost+found"})

    def is_system(self, path: str) -> bool:
        """Whether `base` picks parts of this folder, as it does of /etc."""
        return path in self._above_base

    def new_within(self, path: str) -> str | None:
        """The broad folder in which this path, or a folder above it, has appeared since the recording began."""
        name = self.new_name(path)
        return name and parent(name)

    def new_name(self, path: str) -> str | None:
        """What has appeared there."""
        child = path
        for folder in ancestors(path):
            if folder in self._held:
                held = self._held[folder]
                return child if held is not None and child.rpartition("/")[2] not in held else None
            child = folder
        return None


def is_volatile(path: str) -> bool:
    """Whether it is gone after a reboot."""
    return any(within(path, folder) for folder in _VOLATILE)


def _accounts() -> list[pwd.struct_passwd]:
    """A directory service may not list the caller's."""
    accounts = pwd.getpwall()
    with contextlib.suppress(KeyError):
        accounts.append(pwd.getpwuid(os.getuid()))
    return accounts


def _homes(environment: Mapping[str, str]) -> Iterator[str]:
    """Some services have their settings in /etc for a home, which is then a folder like any other."""
    accounts = [account for account in _accounts() if account.pw_uid in (0, os.getuid())]
    with contextlib.suppress(KeyError):
        accounts.append(pwd.getpwnam(environment["SUDO_USER"]))
    named = [environment.get("HOME", ""), *(account.pw_dir for account in accounts)]
    named += [f"/home/{name}" for name in _listing("/home") or ()]
    return (os.path.realpath(home) for home in named if os.path.isabs(home) and not within(home, "/etc"))


def _listing(folder: str) -> frozenset[str] | None:
    try:
        return frozenset(os.listdir(folder))
    except FileNotFoundError:
        return frozenset()
    except OSError:
        return None
