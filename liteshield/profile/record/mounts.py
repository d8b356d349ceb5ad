"""Turns what the workload needed of the host's files into a short list of mounts.

Whatever `base` provides needs no mount, and every other path is mounted where it is on the host. A file that was read
is mounted alone and read-only, and one that was changed in place is mounted alone and writable. A name that was made,
replaced or removed makes its folder writable. A folder is mounted read-only if the workload listed it, or read over
eight of its entries, unless it is at the top level. Two folders between which a file moved become one mount, because a
rename cannot cross mounts.

A broad folder, such as /tmp or a home directory, is not mounted whole. What the workload left there is mounted name by
name, and must exist when the replay starts. If it left only temporary files, a tmpfs takes the folder's place. If it
left a name that no mount could keep, the folder is hidden, so that the replay fails and loses nothing unnoticed. The
exceptions are a HOME that is only a program's data folder, and the mailboxes or logs that a server keeps for the whole
host.

A source in /run or /dev/shm is gone after a reboot. So one that is only read is optional, and one that is written is
created at launch, or becomes a tmpfs if it holds only PID and lock files.
"""

import os
import re
import stat
from collections import Counter
from collections.abc import Sequence
from typing import Any

from liteshield.profile.record.files import FileUse, Level
from liteshield.profile.record.guards import is_guard
from liteshield.profile.record.host_layout import HostLayout, is_volatile
from liteshield.profile.record.leftovers import Leftovers
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.ordinary_life import (
    Server,
    folders_to_read,
    folders_to_write,
    is_foreign,
    signs_of_a_project,
)
from liteshield.profile.record.sockets import own_run, share_sockets
from liteshield.system.paths import ancestors, lineage, parent, within

_MOST_FILES_OF_A_FOLDER = 8
_STEADY_IN_RUN = re.compile(r"/run/[a-z][a-z_-]*")
"""A folder with such a name is made anew after each boot. Other names have a process ID or a random part."""
_PLACEHOLDER = ".keep"
_OWN_FOLDER = "give the program a folder of its own and record again, or add the mount by hand"
_NARROWER = "to show less, start the program in a folder that holds only what it needs"

Mount = dict[str, Any]


def draft_mounts(
    use: FileUse, layout: HostLayout, notes: Notes, workdir: str, command: Sequence[str], server: Server | None
) -> list[Mount]:
    return _Draft(use, layout, notes, command, server).mounts(workdir)


class _Draft:
    def __init__(
        self, use: FileUse, layout: HostLayout, notes: Notes, command: Sequence[str], server: Server | None
    ) -> None:
        self._server = server
        self._use = use
        self._command = command
        self._layout = layout
        self._notes = notes
        self._granted: dict[str, Level] = {}
        self._substitutes: dict[str, str] = {}
        """The type of mount that takes the place of a broad folder: tmpfs, or hidden to make writes fail."""
        self._kept: dict[str, list[str]] = {}
        """By broad folder, what the workload left in it."""
        self._folders: set[str] = set()
        """Those that only have to exist."""
        self._listed: list[str] = []
        """The broad folders that the workload read."""

    def mounts(self, workdir: str) -> list[Mount]:
        for path, need in sorted(self._use.needs.items()):
            self._consider(path, need.level)
        self._join_moves()
        if self._server:
            self._add_servers_folders(self._server, workdir)
        self._gather_siblings()
        for folder in (folder for folder in self._listed if folder not in self._granted):
            self._notes.add(f"the workload lists {folder}, which is never granted", _OWN_FOLDER)
        mounts = {path: _host(path, path, level) for path, level in self._granted.items() if self._adds(path, level)}
        mounts |= {
            path: {"path": path, "type": kind} for path, kind in self._substitutes.items() if not self._level(path)
        }
        self._add_links(mounts)
        self._add_folders(mounts, workdir)
        self._mark_exclusive(mounts)
        self._outlast_reboot(mounts)
        if self._server:
            mounts |= own_run(self._use, self._notes)
        share_sockets(mounts.values(), self._use, workdir if self._server else None, self._notes)
        for path, mount in mounts.items():
            if mount.get("mode") == "rw" and (self._layout.provider(path) == "host" or self._layout.is_system(path)):
                self._notes.add(f"the workload writes to the system's {path}", "remove the mount if it can do without")
        self._explain_listings(mounts, workdir)
        return [mounts[path] for path in sorted(mounts, key=lambda path: path.split("/"))]

    def _explain_listings(self, mounts: dict[str, Mount], workdir: str) -> None:
        """An interpreter lists each folder that it may import from, and often its working directory is one."""
        for folder, need in sorted(self._use.needs.items()):
            if not need.listed or mounts.get(folder, {}).get("mode") != "ro":
                continue
            message = f"all of {folder} is readable, because the workload lists it, as a search for modules does"
            if names := ", ".join(signs_of_a_project(folder)):
                self._notes.add(f"{message}; it holds {names}", f"{_NARROWER}, or add `hide: [{names}]` to the mount")
            elif folder == workdir:
                self._notes.remark(message, _NARROWER)

    def _consider(self, path: str, level: Level) -> None:
        try:
            mode = os.lstat(path).st_mode
        except OSError:
            return
        if self._layout.is_broad(path):
            self._consider_broad(path, level)
        elif not is_text(path):
            self._notes.add(f"{path} is not granted, because its name is not UTF-8", "rename it")
        elif level == Level.EXISTS and self._is_only_listed(path):
            return
        elif stat.S_ISDIR(mode) and level == Level.EXISTS:
            self._folders.add(path)
        elif stat.S_ISDIR(mode) or stat.S_ISREG(mode):
            self._granted[path] = max(level, Level.READ)
        elif level > Level.EXISTS:
            hint = "only folders and regular files can be mounted"
            self._notes.add(f"the workload opens {path}, which is not granted", hint)

    def _is_only_listed(self, path: str) -> bool:
        """`ls -l` looks at every entry, which must not grant a home directory file by file."""
        folder = self._use.needs.get(parent(path))
        return bool(self._layout.is_broad(parent(path)) and folder and folder.listed)

    def _consider_broad(self, folder: str, level: Level) -> None:
        if folder not in self._layout.tmpfs:
            self._folders.add(folder)
        if level == Level.WRITE and self._server and self._server.keeps(folder):
            self._granted[folder] = Level.WRITE
        elif level == Level.WRITE:
            self._keep(folder, self._use.loose.left_in(folder, self._command, self._use.tasks))
        elif level == Level.READ and folder not in self._layout.tmpfs:
            self._listed.append(folder)

    def _keep(self, folder: str, left: Leftovers) -> None:
        """Whatever the workload left is mounted, or else the replay fails where it would write it."""
        needs_folder = left.files or left.unmountable or left.has_temporaries
        if needs_folder and is_text(folder) and self._layout.is_data_home(folder, self._is_used):
            self._granted[folder] = Level.WRITE
            return
        self._kept[folder] = list(filter(is_text, (*left.files, *left.folders)))
        self._granted |= dict.fromkeys(self._kept[folder], Level.WRITE)
        for path in left.replaced:
            message = f"the replay cannot replace {path} as the workload does, because {folder} is never granted"
            self._notes.add_lasting(message, _OWN_FOLDER)
        if lost := [*left.unmountable, *(path for path in (*left.files, *left.folders) if not is_text(path))]:
            if folder != "/":
                self._substitutes[folder] = "hidden"
            message = f"the replay can make no file in {folder}, because no mount could keep one like {lost[0]}"
            self._notes.add_lasting(message, f"{_OWN_FOLDER}; if such files may be discarded, make {folder} a tmpfs")
        elif left.has_temporaries and folder == "/":
            self._notes.add("the workload writes in /, which is never granted", _OWN_FOLDER)
        elif left.has_temporaries and folder not in self._layout.tmpfs:
            self._substitutes[folder] = "tmpfs"
            if not is_volatile(folder):
                message = f"{folder} is never granted, so a tmpfs there holds the workload's temporary files"
                self._notes.add(message, _OWN_FOLDER)

    def _is_used(self, path: str) -> bool:
        needs = self._use.needs.items()
        return path in self._use.loose or any(within(each, path) and need.level > Level.EXISTS for each, need in needs)

    def _join_moves(self) -> None:
        for first, second in sorted(self._use.moves):
            shared = os.path.commonpath([first, second])
            if self._level(shared) == Level.WRITE:
                continue
            if self._may_grant_whole(shared):
                self._granted[shared] = Level.WRITE
                hint = "a rename or a hard link cannot cross mounts"
                self._notes.add(f"{shared} is writable, because files move from {first} to {second}", hint)
            else:
                hint = "they are separate mounts, so it fails with EXDEV: put both in a folder of their own"
                self._notes.add(f"the workload moves files from {first} to {second}", hint)

    def _add_servers_folders(self, server: Server, workdir: str) -> None:
        read = [path for path, level in self._granted.items() if level == Level.READ]
        for folder in filter(self._may_grant_whole, folders_to_read(read, server, workdir)):
            self._granted.setdefault(folder, Level.READ)
        for folder in filter(
            server.keeps, {parent(path) for path, level in self._granted.items() if level > Level.READ}
        ):
            self._granted[folder] = Level.WRITE
        made = filter(None, map(self._layout.new_name, self._use.socket_folders))
        self._granted |= dict.fromkeys(filter(_STEADY_IN_RUN.fullmatch, made), Level.WRITE)
        written = [path for path, level in self._granted.items() if level == Level.WRITE]
        self._granted |= dict.fromkeys(folders_to_write(read, written, server), Level.WRITE)
        for folder, need in self._use.needs.items():
            if need.ensured and self._is_for_later(folder):
                self._granted[folder] = Level.WRITE

    def _is_for_later(self, folder: str) -> bool:
        """A server that makes sure of a folder and leaves it alone will write there, as nginx does with uploads."""
        is_unused = folder in self._folders and not any(folder in ancestors(path) for path in self._use.needs)
        return is_unused and not is_foreign(folder) and self._may_grant_whole(folder)

    def _gather_siblings(self) -> None:
        """Deepest first, so that a tree of small folders becomes one mount too."""
        for depth in range(max((path.count("/") for path in self._granted), default=0), 1, -1):
            readers = (path for path, level in self._granted.items() if level == Level.READ)
            counts = Counter(parent(path) for path in readers if path.count("/") == depth)
            for folder, count in counts.items():
                if count > _MOST_FILES_OF_A_FOLDER and self._may_grant_whole(folder):
                    self._granted.setdefault(folder, Level.READ)

    def _may_grant_whole(self, folder: str) -> bool:
        """Whether a folder that the workload did not ask for can be granted for the sake of its contents."""
        return folder.count("/") > 1 and not self._layout.is_broad(folder) and not self._layout.is_system(folder)

    def _level(self, path: str) -> int:
        inherited = Level.READ if self._layout.provider(path) == "host" else 0
        return max(inherited, *(self._granted.get(above, 0) for above in lineage(path)))

    def _adds(self, path: str, level: Level) -> bool:
        return level > self._level(parent(path)) and (level == Level.WRITE or self._layout.provider(path) != "host")

    def _add_links(self, mounts: dict[str, Mount]) -> None:
        """Where no mount shows a link, the file is also mounted under the name that the workload used."""
        aliases = {
            detour.path: path
            for path, need in self._use.needs.items()
            for detours in need.spellings
            if (detour := next((detour for detour in detours if not self._level(detour.link)), None))
        }
        for link in self._use.links:
            target = os.path.realpath(link)
            used = [target] if self._level(target) else [path for path in self._granted if within(path, target)]
            aliases |= {link + path[len(target.rstrip("/")) :]: path for path in used}
        for alias, path in sorted(aliases.items()):
            level = self._level(path)
            if not is_text(alias) or self._layout.is_broad(alias) or self._level(alias) or _shown(mounts, alias, path):
                continue
            for kept in () if level else self._kept.get(path, ()):
                name = os.path.join(alias, os.path.basename(kept))
                mounts[name] = _host(name, kept, Level.WRITE)
            if not level and (path in self._layout.tmpfs or path in self._substitutes):
                mounts[alias] = {"path": alias, "type": self._substitutes.get(path, "tmpfs")}
            elif os.path.isdir(path) and not level:
                self._folders.add(alias)
            elif level and os.path.exists(path):
                mounts[alias] = _host(alias, alias if os.path.realpath(alias) == path else path, level)
                if level == Level.READ and mounts[alias]["source"] == alias and mounts.get(path, {}).get("source"):
                    # An upgrade points the link at another version, and removes this one.
                    mounts[path]["optional"] = True

    def _add_folders(self, mounts: dict[str, Mount], workdir: str) -> None:
        """A folder that was only looked at appears empty and read-only, so that a later write fails aloud."""
        present = {"/", *(folder for path in mounts for folder in lineage(path))}
        for folder in sorted(self._folders, reverse=True):
            is_mounted = self._level(folder) or _shown(mounts, folder, os.path.realpath(folder))
            if folder in present or is_mounted or self._layout.is_system(folder):
                continue
            in_tmpfs = self._layout.provider(folder) == "tmpfs" and not is_volatile(os.path.realpath(folder))
            if in_tmpfs and not self._layout.is_broad(os.path.realpath(folder)):
                mounts[folder] = _host(folder, folder, Level.READ)
            elif folder not in lineage(workdir):
                mounts.update(_empty_folder(folder))
            present.update(ancestors(folder))

    def _mark_exclusive(self, mounts: dict[str, Mount]) -> None:
        for guard in self._use.guards.of_data():
            mount = next((mounts[path] for path in lineage(guard) if path in mounts), {})
            if mount.get("mode") == "rw":
                mount["exclusive"] = True

    def _outlast_reboot(self, mounts: dict[str, Mount]) -> None:
        """Nothing may have made a source in /run when the replay starts."""
        for path, mount in list(mounts.items()):
            source = os.path.realpath(mount.get("source", "/"))
            if not is_volatile(source):
                continue
            if source in self._use.roots and _is_empty(source):
                # Anyone can write to a tmpfs, and so a server refuses one as its jail.
                mounts.update(_empty_folder(mounts.pop(path)["path"]))
            elif mount["mode"] == "ro" or not (os.path.isdir(source) or self._use.has_sockets_in(source)):
                mount["optional"] = True
            elif self._use.has_sockets_in(source) or not _holds_only_guards(source):
                mount["create"] = True
            else:
                mounts[path] = {"path": path, "type": "tmpfs"}


def _empty_folder(folder: str) -> dict[str, Mount]:
    path = f"{folder}/{_PLACEHOLDER}"
    return {path: {"path": path, "type": "view", "content": ""}}


def _is_empty(folder: str) -> bool:
    try:
        return not os.listdir(folder)
    except OSError:
        return False


def _holds_only_guards(folder: str) -> bool:
    try:
        return all(is_guard(os.path.join(folder, name)) for name in os.listdir(folder))
    except OSError:
        return False


def is_text(name: str) -> bool:
    """Whether a policy, which is UTF-8, can hold it."""
    return not any("\ud800" <= letter <= "\udfff" for letter in name)


def _host(path: str, source: str, level: int) -> Mount:
    return {"path": path, "type": "host", "source": source, "mode": "rw" if level == Level.WRITE else "ro"}


def _shown(mounts: dict[str, Mount], alias: str, path: str) -> bool:
    """Whether a mount above `alias` already shows `path` there, with the rights that it has under its own name."""
    folder = next((folder for folder in ancestors(alias) if "source" in mounts.get(folder, ())), None)
    if folder is None or os.path.realpath(mounts[folder]["source"]) + alias[len(folder) :] != path:
        return False
    return mounts[folder]["mode"] == "rw" or mounts.get(path, {}).get("mode") != "rw"
