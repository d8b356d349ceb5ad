"""What a tree holds, in a form that can be compared."""

import os
import stat
from pathlib import Path


def snapshot(root: Path) -> dict[str, tuple[str, bytes | str | None]]:
    """Each path's mode as `ls` writes it, and its content or target."""
    found: dict[str, tuple[str, bytes | str | None]] = {}
    for parent, folders, files in os.walk(root):
        for path in (Path(parent, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(root))] = stat.filemode(mode), content
    return found
