"""Folders of many blocks on a volume, with and without an index on the image, and in the example plugins."""

import os
import re
import tarfile
from collections.abc import Sequence
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import Identity
from tests.support.plugins import EXAMPLES, build_plugin, memory_mount, plugin_mount
from tests.support.runner import Runner
from tests.support.stage import Stage
from tests.support.volumes import FORMATS, assert_clean, e2fsprogs, make_image, volume_mount

MODEL = (Path(__file__).parent / "programs" / "large_folder.py").read_text()
SMALL_BLOCKS = ("-t", "ext4", "-b", "1024")
"""With these an htree of a few thousand names has two levels."""


def image_with_folder(work: Path, owner: Identity, options: Sequence[str], names: int) -> Path:
    (work / "tree/d").mkdir(parents=True)
    for number in range(names):
        (work / f"tree/d/old-é{number:060}").touch()
    return make_image(work / "data.img", owner, "64M", (*options, "-N", "20000", "-d", work / "tree"))


def give_htree(image: Path) -> None:
    assert e2fsprogs("e2fsck", "-fyD", image).returncode <= 1
    assert "Root node dump" in debugfs(image, "htree d")


def debugfs(image: Path, command: str) -> str:
    return e2fsprogs("debugfs", "-w", "-R", command, image).stdout


def in_folder(sandbox: Sandbox, image: Path, cache: str = "8M") -> Runner:
    return sandbox(volume_mount("/data", image, cache=cache), workdir="/data/d")


def change_at_random(runner: Runner, seed: int, steps: int = 5000, choices: int = 4000) -> int:
    return int(runner.run("python3", "-", seed, steps, choices, text=MODEL).output)


@pytest.mark.volumes
@pytest.mark.parametrize(
    ("kind", "cache"),
    [("ext2", "8M"), ("ext4", "8M"), ("ext2-1k", "64K")],  # The last has room to index only 1,000 names.
)
def test_a_large_folder_takes_random_changes(
    kind: str, cache: str, sandbox: Sandbox, work: Path, identity: Identity
) -> None:
    image = image_with_folder(work, identity, FORMATS[kind], 600)
    for seed in range(2):
        assert change_at_random(in_folder(sandbox, image, cache), seed, steps=3000) > 1200
        assert_clean(image)


@pytest.mark.volumes
@pytest.mark.parametrize(
    ("options", "settings"),
    [
        (SMALL_BLOCKS, ()),
        (FORMATS["ext2-1k"], ("def_hash_version tea", "flags 2")),  # 2 hashes bytes as unsigned
        (FORMATS["ext4"], ("def_hash_version legacy",)),
    ],
)
def test_a_folder_keeps_its_htree_through_random_changes(
    options: Sequence[str], settings: Sequence[str], sandbox: Sandbox, work: Path, identity: Identity
) -> None:
    image = image_with_folder(work, identity, options, 900)
    for setting in settings:
        debugfs(image, f"set_super_value {setting}")
    give_htree(image)
    runner = in_folder(sandbox, image)
    assert change_at_random(runner, seed=1) > 1500
    assert runner.shell("mkdir ../e; mv ../d ../e; mv /data/e/d /data").status == 0
    assert_clean(image)
    assert f"Indirect levels: {int('1024' in options)}" in debugfs(image, "htree d")
    assert runner.shell("cd ..; rm -r d; ls").output == "e\nlost+found\n"
    assert_clean(image)


@pytest.mark.volumes
def test_names_with_one_hash_are_found_across_an_htrees_blocks(
    sandbox: Sandbox, work: Path, identity: Identity
) -> None:
    image = image_with_folder(work, identity, FORMATS["ext2-1k"], 100)
    give_htree(image)
    block, count = int(debugfs(image, "bmap d 0")), int(re.findall(r"\(count\): (\d+)", debugfs(image, "htree d"))[0])
    with image.open("r+b") as file:
        for branch in range(1, count):  # Its low bit says that the block before it may have that hash too.
            offset = block * 1024 + 32 + 8 * branch
            os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] | 1]), offset)
    assert in_folder(sandbox, image).shell("ls | wc -l; rm *; ls").output == "100\n"
    assert_clean(image)


@pytest.mark.volumes
def test_gaps_are_filled_and_a_listing_outlasts_changes(sandbox: Sandbox, work: Path, identity: Identity) -> None:
    image = image_with_folder(work, identity, FORMATS["ext2"], 2000)
    script = """if True:
        import errno, os
        size, before, seen = os.stat(".").st_size, os.listdir(), []
        for entry in os.scandir():
            if entry.name.startswith("old"):
                seen.append(entry.name)
                os.unlink(entry.name), os.mknod("new" + entry.name[3:])
        assert (seen, os.stat(".").st_size) == (before, size)
        os.chdir("..")
        for name in reversed(os.listdir("d")):
            try:
                os.rmdir("d")
            except OSError as error:
                assert error.errno == errno.ENOTEMPTY
            os.unlink(f"d/{name}")
        number = os.stat("d").st_ino
        os.rmdir("d"), os.mkdir("d"), os.chdir("d")
        for name in before:
            os.mknod(name)
        print(os.stat(".").st_ino == number, sorted(os.listdir()) == sorted(before))"""
    runner = sandbox(volume_mount("/data", image), workdir="/data")
    assert runner.shell("cd d; exec python3", text=script).output == "True True\n"
    assert_clean(image)


def bytes_read_so_far() -> int:
    """By this process, and by its descendants that have ended."""
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.volumes
@pytest.mark.parametrize("has_htree", [False, True])
def test_an_operation_reads_a_few_blocks_of_a_folder_that_outgrows_the_cache(
    has_htree: bool, sandbox: Sandbox, work: Path, identity: Identity
) -> None:
    image = image_with_folder(work, identity, FORMATS["ext2"], 0)
    runner = in_folder(sandbox, image, cache="512K")
    assert runner.shell("seq -f %0250g 0 3999 | xargs touch").output == ""
    if has_htree:
        give_htree(image)
    folder_size = 4000 * 260
    script = """if True:
        import os, sys
        for number in range(0, 4000, int(sys.argv[1])):
            name = f"{number:0250}"
            assert os.path.exists(name) and not os.path.exists(name + "!")
            os.rename(name, name + "!"), os.unlink(name + "!"), os.mknod(name)"""
    costs = []
    for stride in (4000, 10):
        before = bytes_read_so_far()
        assert runner.run("python3", "-c", script, stride).output == ""
        costs.append(bytes_read_so_far() - before)
    assert folder_size / 2 < costs[1] - costs[0] < 400 * 8 * 4096
    assert_clean(image)


@pytest.mark.volumes
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("zap_block -f d -o 28 -l 1 -p 9 0", "index is malformed"),  # the kind of hash
        ("zap_block -f d -o 30 -l 1 -p 7 0", "index is malformed"),  # the depth
        ("zap_block -f d -o 30 -l 1 -p 1 0", "index is malformed"),  # Leaves are taken for nodes.
        ("zap_block -f d -o 32 -l 4 -p 255 0", "index is malformed"),  # the limit and the count
        ("zap_block -f d -o 36 -l 988 -p 0 0", "index is malformed"),  # Every branch leads to the root.
        ("zap_block -f d -o 36 -l 988 -p 15 0", "index is malformed"),  # Every branch leads past the end.
        ("set_inode_field d size 0x7ffffc00", "larger than the volume"),
    ],
)
def test_a_damaged_htree_is_reported(damage: str, cause: str, sandbox: Sandbox, work: Path, identity: Identity) -> None:
    image = image_with_folder(work, identity, FORMATS["ext2-1k"], 100)
    give_htree(image)
    debugfs(image, damage)
    result = sandbox(volume_mount("/data", image)).run("touch", "/data/d/new")
    assert (result.status, cause in result.stderr) == (1, True), result.stderr


@pytest.mark.volumes
def test_a_folder_that_has_one_block_many_times_overruns_no_index(
    sandbox: Sandbox, work: Path, identity: Identity
) -> None:
    image = image_with_folder(work, identity, FORMATS["ext2"], 1000)
    block, the_map = int(debugfs(image, "bmap d 1")), int(re.findall(r"\(IND\):(\d+)", debugfs(image, "stat d"))[0])
    with image.open("r+b") as file:
        os.pwrite(file.fileno(), block.to_bytes(4, "little") * 1024, the_map * 4096)
    debugfs(image, f"set_inode_field d size {1036 * 4096}")
    result = in_folder(sandbox, image, cache="256K").shell("seq 300 | xargs touch; rm 7; ls 7 8")
    assert (result.stdout, "No such file" in result.stderr) == ("8\n", True), result.stderr


def test_the_memory_example_takes_random_changes_in_a_large_folder(stage: Stage, sandbox: Sandbox) -> None:
    assert change_at_random(sandbox(memory_mount(stage, "/m"), workdir="/m"), seed=1, steps=3000) > 1000


def test_the_archive_example_lists_folders_whose_members_are_interleaved(
    stage: Stage, sandbox: Sandbox, work: Path
) -> None:
    paths = [f"{number % 3}/{number // 3}" for number in range(3000)]
    with tarfile.open(work / "site.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for path in paths:
            archive.addfile(tarfile.TarInfo(path))
    program = build_plugin(stage, EXAMPLES / "archive.c")
    mount = plugin_mount("/site", program, source=str(work / "site.tar"), host_calls=["openat", "pread64"])
    listed = sandbox(mount).shell("cd /site; test ! -e 0/1000 && find * -type f -empty").output
    assert sorted(listed.split()) == sorted(paths)
