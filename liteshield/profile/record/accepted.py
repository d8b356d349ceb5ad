"""Writes `lint.ignore` for what a server has by its nature and lint would report, such as its key.

Each entry is for one rule and one source, and comes with a warning, so lint still reports everything else.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from liteshield.policy.host_paths import HASHES, is_host_key, is_tls_key, sensitive_paths
from liteshield.profile.record.mounts import Mount
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.ordinary_life import LOGS, MAILBOXES, Server
from liteshield.system.paths import parent, within


class _Case(NamedTuple):
    rule: str
    reason: str
    warning: str
    hint: str


_KEY = _Case(
    "sensitive-source",
    "It is this server's key",
    "the workload reads its private key from {}, and so can every process of the replay",
    "if other servers use that key too, give this one its own",
)
_ACCOUNTS = _Case(
    "sensitive-source",
    "This server keeps its own accounts there",
    "the workload keeps password hashes in {}, which every process of the replay can read and change",
    "remove the mount if they are not its own",
)
_SETTINGS = _Case(
    "writable-system-path",
    "This server rewrites its own settings",
    "the replay can change its own settings in {}",
    "review them before you start the server outside a sandbox again",
)
_SHARED = {
    MAILBOXES: _Case(
        "shared-folder",
        "This server delivers the host's mail",
        "the replay can change every mailbox in {}, and knows only the recipients in `users`",
        "add the others there, or their mail is returned",
    ),
    LOGS: _Case(
        "shared-folder",
        "This server keeps the system's logs",
        "the replay can change every log in {}",
        "to avoid that, have it write to a folder of its own, and record again",
    ),
}


def accepted_findings(
    mounts: Iterable[Mount], read: Collection[str], server: Server, notes: Notes
) -> Iterator[dict[str, str]]:
    sources = {(os.path.realpath(mount["source"]), mount["mode"]) for mount in mounts if "source" in mount}
    for source, mode in sorted(sources):
        if case := _for_writing(source, server) if mode == "rw" else _for_reading(source, read, server):
            notes.add_lasting(case.warning.format(source), case.hint)
            yield {"rule": case.rule, "source": source, "reason": case.reason}


def _for_reading(file: str, read: Collection[str], server: Server) -> _Case | None:
    is_own = is_tls_key(file) or (is_host_key(file) and server.is_named_like(file))
    return _KEY if is_own and file in read and os.path.isfile(file) else None


def _for_writing(folder: str, server: Server) -> _Case | None:
    if parent(folder) == "/var/lib" and {content for _, content in sensitive_paths(folder)} == {HASHES}:
        return _ACCOUNTS
    if server.unit and within(folder, f"/etc/{server.unit}"):
        return _SETTINGS
    return _SHARED.get(folder)
