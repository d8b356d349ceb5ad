"""The walk that lint and the recorder share leads where the kernel does."""

import os
import random
from pathlib import Path

from liteshield.system.links import Detour, follow, target_on_host


def test_an_absolute_target_starts_at_the_root_and_nothing_climbs_above_it():
    links = {"/bin": "usr/bin", "/usr/bin/sh": "/../etc/sh"}
    route = follow("/bin/sh", links.get)
    assert route.path == "/etc/sh"
    assert route.detours == (Detour("/bin", "/bin/sh"), Detour("/usr/bin/sh", "/usr/bin/sh"))
    assert follow("/bin/sh", links.get, follows_last=False).path == "/usr/bin/sh"


def test_a_loop_of_links_ends():
    assert follow("/a", {"/a": "b", "/b": "/a"}.get).path in ("/a", "/b")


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
