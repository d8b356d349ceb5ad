"""ext2 images, made and judged by e2fsprogs and not by LiteShield."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tests.support.identity import Identity

EXT2 = ("-t", "ext2", "-b", "4096")
FORMATS = {
    "ext2": EXT2,
    "ext2-1k": ("-t", "ext2", "-b", "1024", "-I", "128"),
    "ext3": ("-t", "ext3", "-b", "2048"),
    "ext4": ("-t", "ext4", "-b", "4096"),
}


def e2fsprogs(program: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [f"/usr/sbin/{program}", *map(str, arguments)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)


def make_image(image: Path, owner: Identity, size: str = "32M", options: Sequence[str | Path] = EXT2) -> Path:
    image.unlink(missing_ok=True)
    made = e2fsprogs("mke2fs", "-q", *options, image, size)
    assert made.returncode == 0, made.stderr
    os.chown(image, owner.uid, owner.gid)
    return image


def volume_mount(path: str | Path, image: Path, mode: str = "rw", **settings: str) -> dict[str, str]:
    return {"path": str(path), "type": "ext2", "source": str(image), "mode": mode, **settings}


def is_marked_clean(image: Path) -> bool:
    with image.open("rb") as file:
        return os.pread(file.fileno(), 2, 1024 + 58) == b"\1\0"


def assert_clean(image: Path) -> None:
    checked = e2fsprogs("e2fsck", "-fn", image)
    # Some findings, such as wrong totals, leave the exit code at 0.
    assert checked.returncode == 0, checked.stdout
    assert "? no" not in checked.stdout, checked.stdout
    assert is_marked_clean(image)
