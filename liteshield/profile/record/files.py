"""Collects what the workload needs of each path.

The table grows with the files that existed before, never with time: a name that the workload makes is folded into
its folder at once, unless that is too broad to mount.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from liteshield.profile.record.guards import Guards
from liteshield.profile.record.host_layout import HostLayout
from liteshield.profile.record.leftovers import LooseNames
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.ordinary_life import is_log_folder
from liteshield.system import birth
from liteshield.system.links import Detour, Route, follow, target_on_host
from liteshield.system.paths import ancestors, parent, within

_DEVICES = {"null", "zero", "full", "random", "urandom", "tty", "fd", "stdin", "stdout", "stderr", "log"}
_SANDBOXS_LINKS = ("/var/run", "/var/lock")
_MOST_SOCKET_FILES = 4096
_MOST_SPELLINGS = 16
_MOST_SYSTEM_ROUTES = 16384


class Level(IntEnum):
    EXISTS = 1
    READ = 2
    WRITE = 3
    """For a folder, changing the names in it."""


@dataclass
class Need:
    level: Level
    spellings: set[tuple[Detour, ...]] = field(default_factory=set)
    listed: bool = False
    ensured: bool = False
    """Whether the workload would have made this folder, had it been missing."""


class FileUse:
    def __init__(self, layout: HostLayout, notes: Notes) -> None:
        self.needs: dict[str, Need] = {}
        self.moves: set[tuple[str, str]] = set()
        """Pairs of folders that a rename or a hard link joined, and that must share a mount."""
        self.links: set[str] = set()
        """Those that the workload looked at, and may have resolved by itself."""
        self.socket_folders: set[str] = set()
        """Those in which it bound a Unix socket."""
        self.socket_files: set[str] = set()
        self.roots: set[str] = set()
        """The folders that it confined itself to with chroot."""
        self.depends_on_hostname = False
        """Whether it wrote to a path with the host's name in it, as RabbitMQ's data folder has."""
        self._hostname = re.compile(rf"(?<![a-z0-9]){re.escape(os.uname().nodename.partition('.')[0])}(?![a-z0-9])")
        self.loose = LooseNames(layout)
        self.guards = Guards()
        self.tasks: set[int] = set()
        """The IDs of the workload's processes, which it may put in the names of files."""
        self._layout = layout
        self._notes = notes
        self._started = birth.now()
        self._system_routes: dict[tuple[str, bool], Route] = {}
        """A build looks up the same libraries and headers for each file. These hold until it changes such a name."""

    def look(self, path: str, follows: bool = True) -> str:
        """Like `read` and `write`, returns the path without its links."""
        route = self._follow(path, follows)
        if not follows and os.path.islink(route.path):
            self.links.update(detour.link for detour in self._unmounted([Detour(route.path, route.path)]))
            return route.path
        return self._need(route, Level.EXISTS)

    def read(self, path: str) -> str:
        return self._need(self._follow(path, True), Level.READ)

    def list(self, folder: str) -> None:
        if need := self.needs.get(self.read(folder)):
            need.listed = True

    def ensure_folder(self, folder: str) -> None:
        if need := self.needs.get(self.look(folder)):
            need.ensured = True

    def write(self, path: str, follows: bool = True) -> str:
        route = self._follow(path, follows)
        if not follows and os.path.islink(route.path):
            return self._change_name(route)
        self.guards.write(route.path)
        return self._need(route, Level.WRITE)

    def open_or_create(self, path: str, flags: int) -> str:
        route = self._follow(path, True)
        if self._layout.is_synthetic(route.path):
            return self._need(route, Level.WRITE)
        self.guards.write(route.path)
        # A file that is emptied unread is an output, which need not exist the next time.
        folder = parent(route.path)
        is_guarded = folder not in self._layout.tmpfs and (
            self._layout.is_broad(folder) or self._layout.is_system(folder)
        )
        is_replaced = flags & os.O_TRUNC and not is_guarded and route.path not in self.needs
        is_rotated = not is_guarded and is_log_folder(folder)
        if (
            is_replaced
            or is_rotated
            or within(folder, "/run")
            or flags & os.O_EXCL
            or not birth.existed_before(route.path, self._started)
        ):
            self.loose.touch(route.path, replaces=bool(flags & os.O_EXCL), is_private=bool(flags & os.O_EXCL))
            return self._change_name(route)
        return self._need(route, Level.WRITE)

    def change_name(self, path: str, is_private: bool = False) -> str:
        """The name was created, removed or replaced. A folder `is_private` if it was made for its owner alone."""
        route = self._follow(path.rstrip("/") or "/", False)
        if self._layout.is_broad(parent(route.path)) and route.path in self.needs and not os.path.isdir(route.path):
            del self.needs[route.path]
        self.loose.touch(route.path, replaces=True, is_private=is_private)
        return self._change_name(route)

    def make_folder(self, path: str, is_private: bool) -> str:
        """One that a server adds to its settings is there the next time, and needs no right to change those."""
        real = self._follow(path.rstrip("/") or "/", False).path
        if within(real, "/etc") and not self._layout.is_broad(parent(real)):
            return self.read(path)
        return self.change_name(path, is_private)

    def bind(self, path: str) -> str:
        real = self.change_name(path)
        self.socket_folders.add(parent(real))
        if len(self.socket_files) < _MOST_SOCKET_FILES:
            self.socket_files.add(real)
        return real

    def has_sockets_in(self, folder: str) -> bool:
        return any(within(each, folder) for each in self.socket_folders)

    def move(self, source: str, target: str) -> None:
        first, second = (self._writable_root(parent(path)) for path in (source, target))
        if not within(first, second) and not within(second, first):
            self.moves.add((first, second))

    def _writable_root(self, folder: str) -> str:
        above = [up for up in ancestors(folder) if self._holds(up, Level.WRITE)]
        return above[-1] if above else self._layout.new_within(folder) or folder

    def _follow(self, path: str, follows: bool) -> Route:
        route = self._system_routes.get((path, follows)) or self._find_route(path, follows)
        for folder in route.left:
            self._need(Route(folder, (), ()), Level.EXISTS)
        return route

    def _find_route(self, path: str, follows: bool) -> Route:
        route = follow(path, self._target_of, follows)
        on_the_way = (path, route.path, *route.left, *(detour.link for detour in route.detours))
        is_system = all(self._layout.provider(each) == "host" for each in on_the_way)
        if is_system and len(self._system_routes) < _MOST_SYSTEM_ROUTES:
            self._system_routes[path, follows] = route
        return route

    def _target_of(self, link: str) -> str | None:
        target = target_on_host(link)
        return target if target and not self._layout.is_synthetic(link) else None

    def _change_name(self, route: Route) -> str:
        if self._layout.provider(route.path) == "host" or self._layout.is_system(route.path):
            self._system_routes.clear()
        self._note_hostname(route.path)
        self._need(_to_folder(route), Level.WRITE)
        return route.path

    def _note_hostname(self, path: str) -> None:
        self.depends_on_hostname = self.depends_on_hostname or bool(self._hostname.search(path))

    def _need(self, route: Route, level: Level) -> str:
        path = route.path
        if level == Level.WRITE:
            self._note_hostname(path)
        provider = self._layout.provider(path)
        detours = tuple(self._unmounted(route.detours)) if route.detours else ()
        if provider == "dev" and level > Level.EXISTS and path != "/dev" and path.split("/")[2] not in _DEVICES:
            self._notes.add(f"the workload opens the device {path}, which is not granted", "a sandbox has no devices")
        if self._layout.is_synthetic(path) or (provider == "host" and level < Level.WRITE and not detours):
            return path
        if not self._layout.is_broad(path) and (name := self._layout.new_name(path)):
            if level == Level.WRITE:
                self.loose.touch(name)
                self._need(Route(parent(name), (), ()), level)
            return path
        if any(self._holds(folder, max(level, Level.READ)) for folder in ancestors(path)):
            if not detours:
                return path
            if all(detour.link != detour.path for detour in detours):
                self._need(_to_folder(Route(path, detours, ())), max(level, Level.READ))
                return path
        need = self.needs.setdefault(path, Need(level))
        need.level = max(need.level, level)
        if detours and len(need.spellings) < _MOST_SPELLINGS:
            need.spellings.add(detours)
        return path

    def _unmounted(self, detours: Iterable[Detour]) -> Iterable[Detour]:
        """The links that no mount shows so far."""
        return (
            detour
            for detour in detours
            if self._layout.provider(detour.link) in (None, "tmpfs")
            and detour.link not in _SANDBOXS_LINKS
            and not self._layout.new_within(detour.link)
            and not any(self._holds(folder, Level.READ) for folder in ancestors(detour.link))
        )

    def _holds(self, folder: str, level: Level) -> bool:
        return folder in self.needs and self.needs[folder].level >= level and not self._layout.is_broad(folder)


def _to_folder(route: Route) -> Route:
    detours = tuple(Detour(link, parent(path)) for link, path in route.detours if link != path)
    return Route(parent(route.path), detours, ())
