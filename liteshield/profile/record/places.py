"""Where a host path stands: in what `base` provides, in scratch space, or in a folder too broad to grant."""

import contextlib
import os
import pwd
from collections.abc import Iterator, Mapping

from liteshield.policy.loader import load_policy

_KERNEL_TREES = ("/sys",)


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def ancestors(path: str) -> Iterator[str]:
    """The nearest first."""
    while path != "/":
        path = parent(path)
        yield path


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Places:
    """Made before the workload starts, so that it knows what the scratch folders already held."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        base = load_policy("base")
        self.base_environment = base.environment
        self._base = {path: mount.type for path, (mount, _) in base.filesystem.items()}
        self._base |= dict.fromkeys(_KERNEL_TREES, "proc")
        # A host mount whose source is missing is skipped, and the folders above it are not made.
        present = [path for path, kind in self._base.items() if kind != "host" or os.path.exists(path)]
        self._above_base = {folder for path in present for folder in ancestors(path)}
        self.tmpfs = {path for path, kind in self._base.items() if kind == "tmpfs"}
        homes = set(_homes(environment))
        self._broad = {"/", *self.tmpfs, *homes, *(folder for home in homes for folder in ancestors(home))}
        self._held = {folder: _listing(folder) for folder in self._broad - {"/"}}

    def provider(self, path: str) -> str | None:
        """The type of the mount of `base` that shows this path."""
        return self._base.get(path) or next((self._base[up] for up in ancestors(path) if up in self._base), None)

    def is_synthetic(self, path: str) -> bool:
        """Whether the sandbox has its own version of this path, or none, whatever the host has there."""
        return self.provider(path) in ("proc", "dev", "view")

    def is_broad(self, path: str) -> bool:
        """Whether this is `/`, a home directory, a folder above one, or a tmpfs of `base`. None is ever mounted."""
        return path in self._broad

    def is_system(self, path: str) -> bool:
        """Whether `base` picks parts of this folder, as it does of /etc."""
        return path in self._above_base

    def new_within(self, path: str) -> str | None:
        """The broad folder in which this path, or a folder above it, has appeared since the recording began."""
        child = path
        for folder in ancestors(path):
            if folder in self._held:
                held = self._held[folder]
                return folder if held is not None and child.rpartition("/")[2] not in held else None
            child = folder
        return None


def _homes(environment: Mapping[str, str]) -> Iterator[str]:
    accounts = [account for account in pwd.getpwall() if account.pw_uid in (0, os.getuid())]
    with contextlib.suppress(KeyError):
        accounts.append(pwd.getpwnam(environment["SUDO_USER"]))
    named = [environment.get("HOME", ""), *(account.pw_dir for account in accounts)]
    named += [f"/home/{name}" for name in _listing("/home") or ()]
    return (os.path.realpath(home) for home in named if os.path.isabs(home))


def _listing(folder: str) -> frozenset[str] | None:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return None
