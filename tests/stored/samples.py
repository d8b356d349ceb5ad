"""The files that the first release stored, moved to a test's own folder."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from tests.support.identity import Identity

SAMPLES = Path(__file__).with_name("version-1")
_MADE_IN = "/srv/stored"


def text_of(name: str, folder: Path) -> str:
    """A sample as it would be if it had been made in `folder`."""
    return (SAMPLES / name).read_text().replace(_MADE_IN, str(folder))


def unpack(name: str, folder: Path, owner: Identity) -> None:
    with (SAMPLES / name).open("rb") as archive:
        command = ["tar", "--xattrs", "--xattrs-include=user.*", "--no-same-owner", "-xpzf", "-"]
        subprocess.run(command, stdin=archive, cwd=folder, check=True, **owner.popen_options())


def unpack_changes(name: str, folder: Path, owner: Identity) -> None:
    """No archive keeps inode numbers and ctimes, so the stamps get those of the unpacked sources."""
    unpack(name, folder, owner)
    manifest = json.loads((folder / "out/changes.json").read_text())
    for overlay in manifest["overlays"]:
        source = folder / os.path.basename(overlay["source"])
        overlay["source"] = str(source)
        # A file that an interrupted apply has moved is found by its mode, size and mtime.
        found = {(each.st_mode, each.st_size, each.st_mtime_ns): each for each in map(os.lstat, source.rglob("*"))}
        for path, stamp in overlay["stamps"]:
            mode, inode, size, modified, _ = stamp
            if inode:
                status = os.lstat(source / path) if os.path.lexists(source / path) else None
                if not status or (status.st_mode, status.st_mtime_ns) != (mode, modified):
                    status = found[mode, size, modified]
                stamp[1], stamp[4] = status.st_ino, status.st_ctime_ns
    (folder / "out/changes.json").write_text(json.dumps(manifest))


def known_part(today: Any, stored: Any) -> Any:
    """`today` without the keys that have been added since `stored` was written."""
    if isinstance(today, dict) and isinstance(stored, dict):
        return {key: known_part(value, stored[key]) for key, value in today.items() if key in stored}
    if isinstance(today, list) and isinstance(stored, list) and len(today) == len(stored):
        return [known_part(*pair) for pair in zip(today, stored, strict=True)]
    return today
