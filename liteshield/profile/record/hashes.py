"""Keeps the host's password hashes from a workload that read them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from liteshield.profile.record.mounts import Mount
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.ordinary_life import Server

PASSWORD_HASHES = ("/etc/shadow", "/etc/gshadow")
"""Perl and others read these with each look at an account, and do without them."""
_SHADOW_FIELDS = 9
_EXPIRY = 7


def without_hashes(mount: Mount, server: Server | None, notes: Notes) -> Mount:
    path = mount["path"]
    if path not in PASSWORD_HASHES or mount.get("mode") != "ro":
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
