"""A temporary directory that is never deleted through a mount.

Some versions of runsc leave a network namespace mounted in their state directory.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import BenchError


@contextmanager
def scratch_directory() -> Iterator[Path]:
    # Not /tmp, which is often in memory, where fsync and direct I/O mean nothing.
    directory = Path(tempfile.mkdtemp(prefix="liteshield-bench-", dir=os.environ.get("TMPDIR", "/var/tmp"))).resolve()
    directory.chmod(0o755)  # Root runs some jobs as an ordinary user.
    try:
        yield directory
    finally:
        for mount in reversed(_mounts_beneath(directory)):
            subprocess.run(["umount", mount], check=False)
        if mounts := _mounts_beneath(directory):
            raise BenchError(f"{directory} was not removed, because {mounts[0]} is still mounted")
        shutil.rmtree(directory)


def _mounts_beneath(directory: Path) -> list[Path]:
    lines = Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines()
    mounts = (Path(_unescape(line.split(" ")[4])) for line in lines)
    return [mount for mount in mounts if mount.is_relative_to(directory)]


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
