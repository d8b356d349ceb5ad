"""A full disk gives ENOSPC or a message that names it, and what was acknowledged stays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import ROOT, Identity, needs_root
from tests.support.runner import Result, Runner
from tests.support.slow import SAMPLED_ENGINES
from tests.support.volumes import assert_clean, make_image, volume_mount

FULL = "No space left on device"


@dataclass(frozen=True)
class Disk:
    """A tmpfs of 4 MiB at `path`, in a mount namespace of its own."""

    path: Path
    holder: int

    @property
    def from_outside(self) -> Path:
        return Path(f"/proc/{self.holder}/root{self.path}")

    def seen_by(self, runner: Runner) -> Runner:
        who = runner.identity
        enter = ("nsenter", "-t", self.holder, "-m", f"--wdns={runner.directory}", "-S", who.uid, "-G", who.gid)
        return replace(runner, identity=ROOT, prefix=(*enter, *runner.prefix))

    def fill(self, leaving: int = 0) -> None:
        with pytest.raises(OSError, match=FULL):
            (self.from_outside / "filler").write_bytes(bytes(5 << 20))
        with (self.from_outside / "filler").open("r+b") as filler:
            filler.truncate(filler.seek(0, 2) - leaving)

    def names(self) -> set[str]:
        return {path.name for path in self.from_outside.iterdir()} - {"filler"}


@pytest.fixture
def disk(native: Runner, work: Path) -> Iterator[Disk]:
    (work / "disk").mkdir()
    script = f"mount -t tmpfs -o size=4M,uid={native.identity.uid},gid={native.identity.gid},mode=755 tmpfs disk"
    with replace(native, identity=ROOT).start(
        "unshare", "-m", "sh", "-c", f"{script} && echo up && exec cat"
    ) as holder:
        holder.read_until("up\n")
        yield Disk(work / "disk", holder.pid)


def acknowledged_before(ended: Result, status: int = 1) -> int:
    assert ended.status == status, ended.stderr
    assert FULL in ended.stderr
    return int(ended.stdout.split()[-1]) + 1


@needs_root
@pytest.mark.parametrize("engine", SAMPLED_ENGINES)
def test_a_host_folder(engine: str, sandbox: Sandbox, native: Runner, disk: Disk, records: Path) -> None:
    disk.fill(leaving=1 << 20)
    runner = sandbox(host_mount(disk.path, disk.path, "rw"), engine=engine, workdir=str(disk.path))
    count = acknowledged_before(disk.seen_by(runner).run(records, 0))
    assert disk.seen_by(replace(native, directory=disk.path)).run(records, 0, count).output == ""


@pytest.mark.parametrize("engine", SAMPLED_ENGINES)
@pytest.mark.parametrize("kind", ["tmpfs", "overlay"])
def test_a_mount_with_a_size(engine: str, kind: str, sandbox: Sandbox, work: Path, records: Path) -> None:
    mount = {"path": str(work), "type": kind, "size": "1M"} | ({"source": str(work)} if kind == "overlay" else {})
    script = f"last=$({records} 0 | tail -n 1); {records} 0 $((last + 1)) && rm old && echo $last >last && cat last"
    ended = sandbox(mount, engine=engine).shell(script)
    assert int(ended.output) > 0
    assert FULL in ended.stderr


def test_a_volume(sandbox: Sandbox, work: Path, image: Path, identity: Identity, records: Path) -> None:
    runner = sandbox(volume_mount(work, make_image(image, identity, "1M")))
    count = acknowledged_before(runner.run(records, 0))
    assert_clean(image)
    assert runner.run(records, 0, count).output == ""


@needs_root
def test_the_disk_under_a_sparse_volume(sandbox: Sandbox, disk: Disk, identity: Identity, records: Path) -> None:
    make_image(disk.from_outside / "image", identity)
    disk.fill(leaving=800 << 10)
    runner = disk.seen_by(sandbox(volume_mount("/data", disk.path / "image"), workdir="/data"))
    ended = runner.run(records, 0)
    count = acknowledged_before(ended, 125)
    assert f"error: cannot write everything to the volume {disk.path}/image: {FULL}" in ended.stderr
    (disk.from_outside / "filler").unlink()
    assert runner.run(records, 0, count).output == ""
    assert_clean(disk.from_outside / "image")


@needs_root
def test_the_report_stays_as_it_was(cli: Runner, disk: Disk) -> None:
    (disk.from_outside / "report").write_text("earlier")
    disk.fill()
    ended = disk.seen_by(cli).run("run", "--report", "disk/report", "--", "true")
    assert (ended.status, ended.stderr) == (125, f"liteshield: error: cannot write disk/report: {FULL}\n")
    assert disk.names() == {"report"}
    assert (disk.from_outside / "report").read_text() == "earlier"


@needs_root
def test_events_and_the_cache_of_plans_do_not_stop_a_run(cli: Runner, disk: Disk) -> None:
    disk.fill()
    runner = disk.seen_by(cli.with_environment(XDG_CACHE_HOME=str(disk.path)))
    ended = runner.run("run", "--events", "disk/events", "--", "sh", "-c", "touch /usr/new; echo done")
    assert ended.output == "done\n"
    assert "warning: cannot write to the events file, so it is incomplete" in ended.stderr
    assert {path.name for path in disk.from_outside.rglob("*") if path.is_file()} == {"events", "filler"}


@needs_root
@pytest.mark.parametrize(
    "command",
    [("compile", "policy.yaml", "-o", "disk/new"), ("volume", "create", "disk/new", "--size", "32M")],
    ids=["bundle", "volume"],
)
def test_a_command_leaves_no_part_of_its_output(command: tuple[str, ...], cli: Runner, disk: Disk, work: Path) -> None:
    (work / "policy.yaml").write_text("{version: 1, extends: [base]}")
    disk.fill(leaving=8 << 10)
    ended = disk.seen_by(cli).run(*command)
    assert ended.status == 1, ended.stderr
    assert ended.stderr.startswith("liteshield: error: ")
    assert FULL in ended.stderr
    assert disk.names() == set()


@needs_root
@pytest.mark.parametrize("size", ["", ", size: 8M"], ids=["on-disk", "in-memory"])
def test_changes_that_do_not_fit(size: str, cli: Runner, disk: Disk, work: Path) -> None:
    (work / "source").mkdir()
    mount = f"{{path: /work, type: overlay, source: source{size}}}"
    (work / "policy.yaml").write_text(f"{{version: 1, extends: [base], filesystem: [{mount}]}}")
    script = "head -c 5M /dev/zero >/work/large"
    ended = disk.seen_by(cli).run("run", "-p", "policy.yaml", "--changes", "disk/changes", "--", "sh", "-c", script)
    assert ended.status == (125 if size else 1)
    assert FULL in ended.stderr
    assert list((work / "source").iterdir()) == []
