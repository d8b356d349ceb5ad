"""Lets the host's programs reach the Unix sockets that the workload binds.

`sockets: true` works both ways, so it goes only on a mount that is unlikely to hold anyone else's.

That is a folder of /run, /var/lib or /var/spool in which the workload binds a socket. It is also any other folder in
which a server listens, if that has no other socket and does not hold the working directory. A socket elsewhere can be
reached only from inside the sandbox, and a note says so.
"""

import os
import re
import stat
from collections.abc import Iterable
from typing import Any

from liteshield.policy.host_paths import control_sockets
from liteshield.profile.record.files import FileUse
from liteshield.profile.record.notes import Notes
from liteshield.system.host_facts import own_kind
from liteshield.system.paths import ancestors, parent, within

_SERVICES_FOLDERS = {"/run", "/var/lib", "/var/spool"}
_STEM = re.compile(r"[\w-]+", re.ASCII)


def share_sockets(mounts: Iterable[dict[str, Any]], use: FileUse, servers_workdir: str | None, notes: Notes) -> None:
    """`servers_workdir` is None for a workload that does not listen."""
    for mount in mounts:
        source = os.path.realpath(mount.get("source", "/"))
        if mount.get("mode") != "rw" or not use.has_sockets_in(source) or any(control_sockets(source)):
            continue
        is_services = parent(source) == "/var" or not _SERVICES_FOLDERS.isdisjoint(ancestors(source))
        if is_services or (servers_workdir and _is_for_own_sockets(source, use, servers_workdir)):
            mount["sockets"] = True
        elif servers_workdir:
            hint = "if the host's programs are to connect, set `sockets: true` on that mount"
            notes.remark(f"only the replay's own processes will reach the sockets that it binds in {source}", hint)


def own_run(use: FileUse, notes: Notes) -> dict[str, dict[str, Any]]:
    """The host's /run is never granted, so a socket that lies right there appears in a folder of it."""
    stems = (_STEM.match(os.path.basename(file)) for file in use.socket_files if parent(file) == "/run")
    if not (name := min((stem[0] for stem in stems if stem), default="")):
        return {}
    folder = f"/run/{name}.sandbox"
    hint = "give the host's clients that path, or move the socket to a folder of its own and record again"
    notes.add_lasting(f"the sockets that the workload binds directly in /run will be in {folder}", hint)
    return {"/run": {"path": "/run", "type": "host", "source": folder, "mode": "rw", "sockets": True, "create": True}}


def _is_for_own_sockets(folder: str, use: FileUse, workdir: str) -> bool:
    if folder not in use.socket_folders or within(workdir, folder):
        return False
    files = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
    return all(file in use.socket_files or own_kind(file) != stat.S_IFSOCK for file in files)
