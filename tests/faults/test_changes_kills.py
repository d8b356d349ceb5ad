"""SIGKILL of any process while changes are kept, resumed or applied, as killer.py chooses it."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.faults.killer import Killer
from tests.faults.remains import assert_nothing_remains, next_record
from tests.support.bundles import host_mount
from tests.support.runner import Runner, Word
from tests.support.slow import slow
from tests.support.snapshots import snapshot

RUNS_FOR_A_FOLDER = 4

TREE = """
mkdir -p src/kept/deep src/removed/deep src/moved src/becomes-a-file; cd src
for name in kept/a kept/deep/b removed/c removed/deep/d moved/e becomes-a-file/f edited becomes-a-folder old; do
    echo $name >$name
done
"""
EDITS = """
echo more >>edited; echo other >kept/deep/b; chmod 700 kept/a kept/deep; rm -r removed old becomes-a-*
mv moved kept/; mkdir -p becomes-a-folder new/deep; seq 30000 >new/deep/long; echo >becomes-a-file
ln -s edited link; ln new/deep/long second-name
"""


def write_policy(work: Path, records: Path, engine: str = "userspace", **settings: str) -> tuple[Word, ...]:
    """Returns the start of a command that uses it."""
    overlay = {"path": "/work", "type": "overlay", "source": str(work / "src"), **settings}
    mounts = [overlay, host_mount(records.parent, records.parent)]
    keys = {"engine": engine, "workdir": "/work", "filesystem": mounts, "resources": {"memory": "512M", "pids": 64}}
    (work / "policy.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], **keys}))
    return ("run", "-p", "policy.yaml", "--changes", "out")


def assert_no_drafts(folder: Path) -> None:
    assert sorted(os.listdir(folder)) == ["0", "changes.json"]
    assert set(os.listdir(folder / "0")) <= {"upper", "work", "lock", "in-memory", "resumed"}


@pytest.mark.parametrize(
    ("engine", "size", "kills"),
    [("userspace", None, 6), slow("userspace", None, 100), slow("userspace", "64M", 100), slow("host", None, 100)],
)
def test_a_killed_run_can_be_resumed(
    killer: Killer, native: Runner, work: Path, records: Path, engine: str, size: str | None, kills: int
) -> None:
    """Each run adds records to the folder. After a kill the next one resumes it, and reads them all back.

    A first run may have been killed before it changed anything. If its folder cannot be resumed, it can be used anew.
    An overlay with a size is in memory until the run ends, so there a record is safe only if the saver has lived.
    """
    assert native.shell(TREE).output == ""
    source, run = snapshot(work / "src"), write_policy(work, records, engine, **{"size": size} if size else {})
    total = 0
    while killer.kills.total() < kills:
        acknowledged = 0
        for turn in range(RUNS_FOR_A_FOLDER):
            if killer.kills.total() == kills:
                break
            operation, flags = ("--resume", ["--resume"]) if turn else ("--changes", [])
            interrupt = killer.interrupt_at_work if killer.chance.random() < 0.4 else killer.interrupt
            result, victim = interrupt(operation, *run, *flags, "sh", "-c", f"{records} {acknowledged} | sed -u 16q")
            assert victim or result.status == 0, result.stderr
            if not (size and victim in ("python3", "liteshield-save")) or result.status == 0:
                acknowledged = next_record(result.stdout, acknowledged)
            assert_nothing_remains(killer.cgroups, work)
            verified = killer.run(*run, "--resume", records, 0, acknowledged)
            if verified.status != 0 and turn == acknowledged == 0:
                verified = killer.run(*run, "true")
            assert verified.output == ""
            assert_no_drafts(work / "out")
        assert snapshot(work / "src") == source
        assert native.shell("chmod -R u+rwx out; rm -r out").output == ""
        total += acknowledged
    print(f"{total} records were acknowledged")


@pytest.mark.parametrize("kills", [4, slow(150)])
def test_a_killed_apply_is_completed_by_the_next(
    killer: Killer, native: Runner, work: Path, records: Path, kills: int
) -> None:
    """Up to three in a row are killed, so kills also fall on the recovery."""
    assert native.shell(f"{TREE}{EDITS}").output == ""
    expected, run = snapshot(work / "src"), write_policy(work, records)
    while killer.kills.total() < kills:
        shutil.rmtree(work / "src")
        assert native.shell(TREE).output == ""
        assert killer.run(*run, "sh", "-ec", EDITS).output == ""
        for _ in range(min(killer.chance.randint(1, 3), kills - killer.kills.total())):
            is_fresh = not list((work / "out").glob("journal.*"))
            result, victim = killer.interrupt("apply" if is_fresh else "its recovery", "changes", "apply", "out")
            assert victim or result.status == 0, result.stderr
            assert_nothing_remains(killer.cgroups, work)
            if result.status == 0 or snapshot(work / "src") == expected:
                break
        assert result.status == 0 or killer.run("changes", "apply", "out").output == ""
        assert snapshot(work / "src") == expected
        assert_no_drafts(work / "out")
        shutil.rmtree(work / "out")
