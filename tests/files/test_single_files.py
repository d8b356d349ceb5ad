"""A file that is mounted by itself follows its name on the host, and opens nothing else of its folder."""

import time
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.process_tree import process_tree
from tests.support.runner import Result, Runner, wait_until

SAVE = "echo two >folder/draft; mv folder/draft folder/file"
ROTATE = "mv folder/file folder/file.1; echo two >folder/file"


@pytest.fixture
def file(native: Runner, work: Path) -> Path:
    native.shell("mkdir folder; echo one >folder/file; echo secret >folder/other")
    return work / "folder/file"


def alone(sandbox: Sandbox, file: Path, mode: str = "ro", **settings: str) -> Runner:
    return sandbox(host_mount("/file", file, mode, **settings), without=str(file.parents[1]), workdir="/")


def after_change(guest: Runner, native: Runner, change: str, script: str) -> Result:
    with guest.start("sh", "-c", f"cat /file /file /file >/dev/null; echo ready; read go; {script}") as running:
        running.read_until("ready\n")
        assert native.shell(change).status == 0
        return running.finish("\n")


@as_both_users
@pytest.mark.parametrize("change", [SAVE, ROTATE], ids=["save", "rotate"])
@pytest.mark.parametrize("access", ["direct", "delegated"])
def test_a_write_reaches_the_file_that_has_the_name(
    sandbox: Sandbox, native: Runner, file: Path, change: str, access: str
) -> None:
    guest = alone(sandbox, file, "rw", access=access)
    script = "cat /file; echo three >>/file; chmod 600 /file; exec 3</file; readlink /proc/self/fd/3"
    assert after_change(guest, native, change, script).output == "two\n/file\n"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("two\nthree\n", 0o600)


def test_a_file_that_was_old_at_the_start_is_followed_too(sandbox: Sandbox, native: Runner, file: Path) -> None:
    guest = alone(sandbox, file)
    wait_until(lambda: time.time() > file.stat().st_ctime + 3.1, "the file is no longer new")
    assert after_change(guest, native, ROTATE, "cat /file").output == "two\n"


@pytest.mark.parametrize("change", [SAVE, ROTATE], ids=["save", "rotate"])
def test_a_cached_file_is_followed_and_stays_read_only(
    sandbox: Sandbox, native: Runner, file: Path, change: str
) -> None:
    result = after_change(alone(sandbox, file, consistency="cached"), native, change, "cat /file; echo x >>/file")
    assert (result.stdout, file.read_text()) == ("two\n", "two\n")
    assert "Read-only file system" in result.stderr


def test_an_open_file_stays_the_old_one(sandbox: Sandbox, native: Runner, file: Path) -> None:
    with alone(sandbox, file).start("sh", "-c", "exec 3</file; echo ready; read go; cat - /file <&3") as running:
        running.read_until("ready\n")
        native.shell(SAVE)
        assert running.finish("\n").output == "one\ntwo\n"


@pytest.mark.parametrize("maker", ["ln -s other", "mkdir", "mkfifo", "true"])
def test_only_a_regular_file_can_take_the_name(sandbox: Sandbox, native: Runner, file: Path, maker: str) -> None:
    script = "cat /file /file/../other; ls /file; echo x >>/file || echo refused"
    result = after_change(alone(sandbox, file, "rw"), native, f"cd folder; rm file; {maker} file", script)
    assert result.stdout == "refused\n"
    assert "cat: /file: No such file or directory" in result.stderr
    assert file.with_name("other").read_text() == "secret\n"


@pytest.mark.parametrize("identity", [pytest.param(ROOT, marks=needs_root)], ids=["root"])
@pytest.mark.needs_namespaces
def test_fs_holds_no_way_into_the_folder_and_only_a_read_only_file(
    sandbox: Sandbox, native: Runner, file: Path
) -> None:
    with alone(sandbox, file).start("sh", "-c", "echo ready; read go; exec 3</file; echo open; read go") as running:
        running.read_until("ready\n")
        native.shell(SAVE)
        running.send("\n")
        running.read_until("open\n")
        (fs,) = (Path(f"/proc/{each.pid}") for each in process_tree(running.pid) if each.name == "liteshield-fs")
        ways = [*(fs / "fd").iterdir(), *(fs / "root").iterdir()]
        ways += (fs / "root/folders").iterdir()
        assert not [way for way in ways if way.is_dir() and way.samefile(file.parent)]
        (held,) = (way for way in ways if way.exists() and way.samefile(file))
        with pytest.raises(OSError, match="Read-only file system"):
            held.open("a")
        assert running.finish("\n").status == 0


@pytest.mark.host_engine
def test_the_host_engine_says_that_it_does_not_follow_a_writable_file(sandbox: Sandbox, file: Path) -> None:
    result = sandbox(host_mount("/file", file, "rw"), host_mount("/same", file), engine="host").run("true")
    assert result.status == 0
    assert result.stderr.count("liteshield: note: if the host replaces") == 1
    assert "later writes to /file will be lost" in result.stderr
