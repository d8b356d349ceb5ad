"""`create: true` makes a mount's missing source."""

import stat
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.runner import Runner

pytestmark = [pytest.mark.also_under("host-proxy", "kvm", "sanitised"), pytest.mark.always_under("host-proxy")]


def created(source: Path, **keys: Any) -> dict[str, Any]:
    return {**host_mount("/data", source, "rw"), "create": True, **keys}


@as_both_users
def test_a_missing_source_is_made_at_launch_and_then_kept(sandbox: Sandbox, work: Path) -> None:
    runner = sandbox(created(work / "new/data", exclusive=True))
    assert not (work / "new").exists()
    assert [runner.shell("echo x >>/data/log; wc -l </data/log").output for _ in range(2)] == ["1\n", "2\n"]


def test_nothing_is_made_through_a_link_that_a_workload_could_plant(sandbox: Sandbox, work: Path) -> None:
    (work / "target").mkdir()
    runner = sandbox(created(work / "link/data"))
    assert sandbox().run("ln", "-s", "target", "link").status == 0
    result = runner.run("true")
    assert (result.status, "is a link in a folder that the workload can write" in result.stderr) == (125, True)
    assert not list((work / "target").iterdir())


def test_a_link_that_leads_nowhere_and_a_file_are_errors(sandbox: Sandbox, work: Path) -> None:
    (work / "link").symlink_to("target")
    (work / "file").touch()
    for source in ("link", "file", "file/data"):
        result = sandbox(created(work / source), without=str(work), workdir="/").run("true")
        assert (result.status, "cannot create the folder" in result.stderr) == (125, True)
    assert not (work / "target").exists()


@needs_root
@pytest.mark.parametrize("identity", [ROOT], ids=["root"])
def test_the_host_user_gets_the_folder(cli: Runner, work: Path) -> None:
    mount = "{path: /data, type: host, source: new/data, mode: rw, create: true}"
    (work / "policy.yaml").write_text(f"version: 1\nextends: [base]\nfilesystem: [{mount}]\n")
    assert cli.run("run", "-p", "policy.yaml", "--host-user", "nobody", "touch", "/data/made").output == ""
    assert [(work / name).owner() for name in ("new", "new/data")] == ["root", "nobody"]


@needs_root
@pytest.mark.parametrize("identity", [ROOT], ids=["root"])
def test_under_root_the_workloads_user_gets_a_new_folder(sandbox: Sandbox, work: Path) -> None:
    (work / "old").mkdir()
    assert sandbox(created(work / "new/data"), user="33:34").run("touch", "/data/made").output == ""
    assert sandbox(created(work / "old"), user="33:34").run("true").status == 0
    assert [(work / name).stat().st_uid for name in ("new", "new/data", "old")] == [0, 33, 0]


@needs_root
@pytest.mark.parametrize("identity", [ROOT], ids=["root"])
def test_it_also_gets_one_that_holds_another_new_source(sandbox: Sandbox, work: Path) -> None:
    inner, outer = created(work / "new/inner"), created(work / "new") | {"path": "/outer"}
    assert sandbox(inner, outer, user="33:34").run("touch", "/data/made", "/outer/made").output == ""


@needs_root
@pytest.mark.parametrize("identity", [ROOT], ids=["root"])
def test_the_first_writer_gets_a_folder_that_a_reader_has_made(sandbox: Sandbox, work: Path) -> None:
    assert sandbox(created(work / "data", mode="ro"), user="35:35").run("ls", "/data").output == ""
    for user in ("33:34", "36:36"):
        assert sandbox(created(work / "data"), user=user).run("true").status == 0
    status = (work / "data").stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (33, 34, 0o755)
