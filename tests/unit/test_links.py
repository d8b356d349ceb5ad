"""The one walk of links leads where the kernel does."""

import errno
import os
import random
from pathlib import Path

import pytest

from liteshield.system import folders
from liteshield.system.links import Detour, enter, follow, read_in_root, target_on_host


def test_an_absolute_target_starts_at_the_root_and_nothing_climbs_above_it():
    links = {"/bin": "usr/bin", "/usr/bin/sh": "/../etc/sh"}
    route = follow("/bin/sh", links.get)
    assert route.path == "/etc/sh"
    assert route.detours == (Detour("/bin", "/bin/sh"), Detour("/usr/bin/sh", "/usr/bin/sh"))
    assert follow("/bin/sh", links.get, follows_last=False).path == "/usr/bin/sh"


def test_a_loop_of_links_ends():
    assert follow("/a", {"/a": "b", "/b": "/a"}.get).path in ("/a", "/b")


def test_what_is_opened_or_made_under_a_root_stays_there(tmp_path: Path):
    (root := tmp_path / "root").mkdir()
    for folder in (tmp_path, root):
        (folder / "file").write_text(folder.name)
    for name, target in {"up": "../..", "dangling": "/new/../made", "linked": "up/../file", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    with folders.opened(root) as top:
        assert [read_in_root(top, path, 99) for path in ("linked", "/up/file", "loop", "up")] == ["root"] * 2 + [""] * 2
        folder, names = enter(top, "up/dangling/inner", lambda parent, name: os.mkdir(name, dir_fd=parent))
        with folders.closing(folder):
            assert names == ["made", "inner"]
            assert os.path.samestat(os.fstat(folder), (root / "made/inner").stat())
        with pytest.raises(OSError, match=os.strerror(errno.ELOOP)):
            enter(top, "loop/inner")


def test_every_path_that_opens_leads_to_the_kernels_file(tmp_path: Path):
    draw, top = random.Random(1), os.path.realpath(tmp_path)

    def relative() -> str:
        return "/".join(draw.choices(["a", "b", "x", "y", ".", ".."], k=draw.randint(1, 3)))

    for folder in ("", "a", "b", "a/a", "a/b", "b/a"):
        Path(top, folder).mkdir(exist_ok=True)
        Path(top, folder, "x").symlink_to(relative())
        Path(top, folder, "y").symlink_to(f"{top}/{relative()}")
    paths = [path for _ in range(500) if os.path.exists(path := f"{top}/a/{relative()}")]
    assert sum(bool(follow(path, target_on_host).detours) for path in paths) > 20
    for path in paths:
        assert follow(path, target_on_host).path == os.path.realpath(path)
