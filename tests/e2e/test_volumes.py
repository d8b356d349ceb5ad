"""`type: ext2` and the `volume` commands. e2fsck judges every image afterwards."""

import json
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import Identity
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.volume_trials import kill_and_verify, match_the_model
from tests.support.volumes import FORMATS, assert_clean, e2fsprogs, make_image, volume_mount

pytestmark = pytest.mark.volumes


@pytest.fixture
def image(work: Path, identity: Identity) -> Iterator[Path]:
    yield make_image(work / "data.img", identity)
    assert_clean(work / "data.img")


@pytest.fixture
def on_volume(sandbox: Sandbox, work: Path) -> Runner:
    """Its cache is small, so that blocks come and go."""
    return sandbox(volume_mount("/data", work / "data.img", cache="1M"), workdir="/data")


@pytest.mark.parametrize("kind", FORMATS)
def test_images_made_by_mke2fs_open_and_take_random_changes(
    kind: str, on_volume: Runner, work: Path, identity: Identity
) -> None:
    (work / "tree/a").mkdir(parents=True)
    (work / "tree/a/n").write_bytes(bytes(range(256)) * 2000)
    image = make_image(work / "data.img", identity, "64M", (*FORMATS[kind], "-d", work / "tree"))
    assert on_volume.run("cmp", "a/n", work / "tree/a/n").status == 0
    match_the_model(on_volume, image, seed=1, steps=120)


def test_programs_run_from_a_volume_and_sqlite_stays_intact(on_volume: Runner, image: Path) -> None:
    rows = "with recursive n(i) as (select 1 union all select i + 1 from n limit 9000) select randomblob(300) from n"
    script = f"pragma journal_mode=wal; create table t (b); create index i on t (b); insert into t {rows}"
    assert on_volume.shell(f"cp /usr/bin/sqlite3 . && ./sqlite3 db '{script}'").output == "wal\n"
    assert on_volume.run("./sqlite3", "db", "pragma integrity_check; select count(*) from t").output == "ok\n9000\n"


def test_fsynced_records_survive_sigkill(on_volume: Runner, programs: Programs, work: Path, identity: Identity) -> None:
    image = make_image(work / "data.img", identity, "256M")  # With several groups, e2fsck starts threads.
    kill_and_verify(on_volume, programs, image, kills=3)


def test_writes_stores_and_removals_survive_the_workloads_death(on_volume: Runner, image: Path) -> None:
    script = """if True:
        import mmap, os
        kept, gone = (os.open(name, os.O_RDWR | os.O_CREAT) for name in ("kept", "gone"))
        os.write(kept, b"written"), os.write(gone, bytes(99999)), os.unlink("gone")
        mapping = mmap.mmap(kept, 0)
        mapping[:1] = b"W"
        os.kill(os.getpid(), 9)"""
    assert on_volume.run("python3", "-c", script).status == 137
    assert_clean(image)
    result = on_volume.shell("cat kept; ls")
    assert (result.output, result.stderr) == ("Writtenkept\nlost+found\n", "")


def test_a_full_volume_gives_enospc_and_takes_data_again_once_there_is_room(on_volume: Runner, image: Path) -> None:
    result = on_volume.shell("df .; fallocate -l 1G big; cat /dev/zero >big; mkdir d; mv big b; rm b; df .; echo x >f")
    assert result.stderr.count("No space left on device") == 3
    assert result.output.splitlines()[:2] == result.output.splitlines()[2:]
    result = on_volume.run("python3", "-c", "import os\nfor n in range(9999): os.mknod(f'{n}')")
    assert "No space left on device" in result.stderr


def test_a_volume_has_one_writer_or_many_readers(sandbox: Sandbox, on_volume: Runner, image: Path) -> None:
    reader = sandbox(volume_mount("/data", image, "ro"))
    with reader.start("sh", "-c", "echo ready; cat") as first:
        first.read_until("ready\n")
        before = image.read_bytes()
        denied = reader.shell("touch /data/new")
        assert "Read-only file system" in denied.stderr
        assert "set mode: rw on /data" in denied.stderr
        refused = on_volume.run("true")
        assert refused.status == 125
        assert f"cannot use the volume {image}: it is in use" in refused.stderr
        assert first.finish().status == 0
    assert image.read_bytes() == before


def test_owners_are_kept_and_unknown_ones_are_the_workloads(sandbox: Sandbox, on_volume: Runner, image: Path) -> None:
    with_users = sandbox(volume_mount("/data", image), workdir="/data/new", user="root", users=["33"])
    assert with_users.shell("echo x >given; chown 33:33 given; chmod 4755 given; touch own").output == ""
    assert with_users.run("stat", "-c", "%u:%g %a", "given", "own").output == "33:33 4755\n0:0 644\n"
    assert on_volume.shell("test -O new/given && echo y >new/own").status == 0


def test_mounts_nest_in_a_volume_but_not_through_its_links(
    sandbox: Sandbox, on_volume: Runner, image: Path, work: Path
) -> None:
    assert on_volume.shell("mkdir real; touch real/file real/secret; ln -s /usr link").output == ""
    mounts = [{"path": path, "type": "tmpfs"} for path in ("/data/real/in", "/data/missing/deep/in")]
    nested = sandbox(volume_mount("/data", image), *mounts, {"path": "/data/real/secret", "type": "hidden"})
    listed = nested.shell("cd /data; find real missing | sort").output.split()
    assert listed == ["missing", "missing/deep", "missing/deep/in", "real", "real/file", "real/in"]
    refused = sandbox(volume_mount("/data", image), host_mount("/data/link/in", work)).run("true")
    assert refused.status == 125
    assert "/data/link is not a directory in its volume" in refused.stderr
    astray = sandbox(volume_mount("/data", image), {"path": "/data/link/share/doc", "type": "hidden"}).run("true")
    assert astray.status == 125
    assert "a hidden path leads through /data/link, which is a link in its volume" in astray.stderr
    assert on_volume.run("true").status == 0


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("zap_block -o 1080 -l 2 0", "it is not an ext2 image"),
        ("ssv blocks_count 999999", "corrupt or cut short"),
        ("ssv state 3", "marked as corrupt"),
        ("set_bg 0 inode_table 1", "it is corrupt"),
        ("clri <2>", "it has no root directory"),
        ("feature inline_data", "a feature that is not supported"),
    ],
)
def test_a_bad_image_is_refused_and_left_alone(
    damage: str, cause: str, on_volume: Runner, work: Path, identity: Identity
) -> None:
    image = make_image(work / "data.img", identity, "2M")
    e2fsprogs("debugfs", "-w", "-R", damage, image)
    before = image.read_bytes()
    result = on_volume.run("true")
    assert result.status == 125
    assert f"cannot use the volume {image}" in result.stderr
    assert cause in result.stderr
    assert image.read_bytes() == before


def test_damage_found_later_stops_changes_until_it_is_repaired(on_volume: Runner, cli: Runner, image: Path) -> None:
    assert on_volume.shell("echo text >file").output == ""
    e2fsprogs("debugfs", "-w", "-R", "sif file block[0] 99999999", image)
    result = on_volume.shell("cat file; touch other")
    for text in (f"the volume {image} is corrupt", "Structure needs cleaning", "Read-only file system"):
        assert text in result.stderr
    assert "marked as corrupt" in on_volume.run("true").stderr
    checked = cli.run("volume", "check", image)
    assert (checked.status, "illegal block" in checked.stdout) == (1, True)
    assert cli.run("volume", "check", "--repair", image).output == f"{image}: clean\n"


def test_an_image_does_not_choose_the_mode_of_the_folder_that_it_is_exported_to(
    cli: Runner, image: Path, work: Path
) -> None:
    e2fsprogs("debugfs", "-w", "-R", "set_inode_field / mode 040777", image)
    assert cli.run("volume", "export", image, "out").output == ""
    assert stat.S_IMODE((work / "out").stat().st_mode) == 0o700


def test_a_folder_survives_create_and_export(cli: Runner, native: Runner, work: Path) -> None:
    fill = "mkdir -p in/d; cd in; seq 99999 >d/n; ln d/n hard; ln -s /etc/passwd soft; truncate -s 9M s; chmod 4750 s"
    assert native.shell(fill).output == ""
    assert cli.run("volume", "create", "data.img", "--size", "16M", "--from", "in").output == ""
    assert_clean(work / "data.img")
    assert cli.run("volume", "check", "data.img").output == "data.img: clean\n"
    assert cli.run("volume", "export", "data.img", "out").output == ""
    assert native.run("diff", "-r", "--no-dereference", "in", "out").output == ""
    assert ((work / "out/hard").stat().st_nlink, (work / "out/s").stat().st_mode & 0o7777) == (2, 0o750)
    for arguments, cause in (
        (("create", "data.img", "--size", "1M"), "data.img exists"),
        (("create", "small.img", "--size", "1M", "--from", "/usr/include/linux"), "--size must leave room"),
        (("export", "data.img", "out"), "out is not empty"),
        (("export", "in/hard", "other"), "not an ext2 image"),
    ):
        result = cli.run("volume", *arguments)
        assert (result.status, cause in result.stderr) == (1, True), result.stderr
    assert sorted(os.listdir(work)) == ["data.img", "in", "out"]


def test_files_on_a_volume_alone_take_fewer_host_calls(cli: Runner, work: Path, identity: Identity) -> None:
    (work / "root/bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", work / "root/bin")
    image = make_image(work / "data.img", identity, "16M", (*FORMATS["ext2"], "-d", work / "root"))
    unions = {}
    for kind, source in (("host", "root"), ("ext2", "data.img")):
        mount = {"path": "/", "type": kind, "source": source, "mode": "rw"}
        (work / "policy.yaml").write_text(json.dumps({"version": 1, "filesystem": [mount]}))
        explained = json.loads(cli.run("explain", "policy.yaml", "--format", "json").output)
        unions[kind] = set(explained["host_interface"]["union"])
    assert unions["ext2"] < unions["host"]
    assert unions["host"] - unions["ext2"] >= {"mkdirat", "unlinkat", "renameat2", "linkat", "fchmodat", "setxattr"}
    steps = (
        "mkdir d",
        "cp /bin/busybox d/a",
        "mv d/a d/b",
        "ln d/b c",
        "chmod 700 c",
        "touch c",
        "sync",
        "rm -r d",
        "ls",
    )
    script = " && ".join(f"/bin/busybox {step}" for step in steps)
    assert cli.run("run", "-p", "policy.yaml", "/bin/busybox", "sh", "-c", script).output == "bin\nc\nlost+found\n"
    assert_clean(image)


@contextmanager
def as_block_device(image: Path) -> Iterator[str]:
    attached = subprocess.run(["/usr/sbin/losetup", "--find", "--show", image], capture_output=True, text=True)
    if attached.returncode != 0:
        pytest.skip("a loop device takes root and /dev/loop-control")
    try:
        yield attached.stdout.strip()
    finally:
        subprocess.run(["/usr/sbin/losetup", "--detach", attached.stdout.strip()], check=True)


def test_an_image_that_the_kernel_holds_is_neither_written_nor_recovered(
    on_volume: Runner, cli: Runner, image: Path
) -> None:
    # This is how a mounted one looks.
    e2fsprogs("debugfs", "-w", "-R", "set_super_value state 0", image)
    before = image.read_bytes()
    with as_block_device(image) as device:
        for refused in (on_volume.run("true"), cli.run("volume", "check", image)):
            assert refused.status != 0
            assert f"it is in use, as {device}" in refused.stderr
    assert image.read_bytes() == before
    assert e2fsprogs("e2fsck", "-fy", image).returncode in (0, 1)


def test_a_block_device_serves_as_a_volume_unless_it_is_claimed(
    sandbox: Sandbox, cli: Runner, image: Path, work: Path, identity: Identity
) -> None:
    with as_block_device(image) as device:
        node = work / "disk"
        os.mknod(node, stat.S_IFBLK | 0o600, os.stat(device).st_rdev)
        os.chown(node, identity.uid, identity.gid)
        on_device = sandbox(volume_mount("/data", node))
        assert on_device.shell("echo kept >/data/file").status == 0
        assert on_device.shell("cat /data/file").output == "kept\n"
        with open(os.open(node, os.O_RDONLY | os.O_EXCL), "rb"):
            for refused in (on_device.run("true"), cli.run("volume", "check", "--repair", node)):
                assert "it is in use" in refused.stderr
