"""What a recording does about the password hashes and the private keys that the workload read."""

import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from liteshield.policy.host_paths import is_host_key, is_tls_key
from liteshield.profile.record.mounts import Mount
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.ordinary_life import Server

_PASSWORD_HASHES = ("/etc/shadow", "/etc/gshadow")
"""Perl and others read these with each look at an account, and do without them."""
_SHADOW_FIELDS = 9
_EXPIRY = 7


def without_hashes(mount: Mount, server: Server | None, notes: Notes) -> Mount:
    path = mount["path"]
    if path not in _PASSWORD_HASHES or mount.get("mode") != "ro":
        return mount
    content = "".join(_entries(server)) if server and path == "/etc/shadow" else ""
    what = "its own accounts as they are today, without their passwords" if content else "an empty one"
    hint = "mount the host's only if the workload has to check the passwords of the host's users"
    notes.add_lasting(f"the workload reads {path}, and the replay gets {what}", hint)
    return {"path": path, "type": "view", "content": content}


def _entries(server: Server) -> Iterator[str]:
    """PAM admits no account without one, even by a key. One that is locked or has expired stays so."""
    names = {account.pw_name for account in server.accounts}
    with contextlib.suppress(OSError):
        for line in Path("/etc/shadow").read_text(errors="replace").splitlines():
            fields = line.split(":")
            if len(fields) == _SHADOW_FIELDS and fields[0] in names:
                yield f"{fields[0]}:{'!' if fields[1].startswith('!') else '*'}::::::{fields[_EXPIRY]}:\n"


def accept_own_keys(
    mounts: Collection[Mount], read: Collection[str], server: Server | None, notes: Notes
) -> list[dict[str, str]]:
    """Entries of `lint.ignore`, each for one file by which a server proves who it is. Lint reports any other key."""
    files = {os.path.realpath(mount["source"]) for mount in mounts if mount.get("mode") == "ro"}.intersection(read)
    own = sorted(file for file in files if server and _is_own_key(file, server))
    if own:
        message = f"the workload reads its private key from {' '.join(own)}, and so can every process of the replay"
        notes.add_lasting(message, "if other servers use that key too, give this one its own")
    return [{"rule": "sensitive-source", "source": file, "reason": "It is this server's key"} for file in own]


def _is_own_key(file: str, server: Server) -> bool:
    return os.path.isfile(file) and (is_tls_key(file) or (is_host_key(file) and server.is_named_like(file)))
