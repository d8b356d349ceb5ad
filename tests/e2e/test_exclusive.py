"""`exclusive` keeps every other sandbox from writing to a source, and nothing else."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.runner import Runner, Running

pytestmark = [pytest.mark.also_under("host-proxy", "kvm", "sanitised"), pytest.mark.always_under("host-proxy")]


class Mounter:
    def __init__(self, sandbox: Sandbox, work: Path) -> None:
        self._sandbox = sandbox
        self._work = work

    def __call__(self, source: str, mode: str = "rw", exclusive: bool = False, **keys: Any) -> Runner:
        mount = {**host_mount("/data", self._work / source, mode), "exclusive": exclusive}
        return self._sandbox(mount, without=str(self._work), workdir="/", **keys)


@pytest.fixture
def mounting(sandbox: Sandbox, native: Runner, work: Path) -> Mounter:
    assert native.shell("mkdir -p all/db/part all/other; touch all/db/file all/db/next; ln -s all/db link").status == 0
    return Mounter(sandbox, work)


@contextmanager
def running(box: Runner) -> Iterator[Running]:
    with box.start("sh", "-c", "echo up; read end") as first:
        first.read_until("up\n")
        yield first


@pytest.mark.parametrize("is_first_exclusive", [True, False])
@pytest.mark.parametrize("other", ["all/db", "link", "all", "all/db/part", "all/db/file"])
def test_an_overlapping_writer_is_refused_whichever_came_first(
    mounting: Mounter, other: str, is_first_exclusive: bool
) -> None:
    sources = ("all/db", other) if is_first_exclusive else (other, "all/db")
    with running(mounting(sources[0], exclusive=is_first_exclusive, command=["the-first-server"])) as first:
        result = mounting(sources[1], exclusive=not is_first_exclusive).run("echo", "started")
    assert (result.status, result.stdout) == (125, "")
    assert f"the sandbox of the-first-server, process {first.pid}, has" in result.stderr


def test_readers_neighbours_and_ordinary_sharing_go_on(mounting: Mounter) -> None:
    with running(mounting("all/db", exclusive=True)), running(mounting("all/other")):
        assert mounting("all/db", "ro").run("true").status == 0
        assert mounting("all/other").run("true").status == 0


def test_a_file_can_be_exclusive_without_its_folder(mounting: Mounter) -> None:
    with running(mounting("all/db/file", exclusive=True)):
        assert mounting("all/db/next", exclusive=True).run("true").status == 0
        assert mounting("link/file").run("true").status == 125
        assert mounting("all/db").run("true").status == 125


def test_the_lock_leaves_no_file_and_is_not_in_the_way_of_the_programs_own(mounting: Mounter, native: Runner) -> None:
    script = "ls -A /data; flock -n /data echo locked; ls -l /proc/self/fd/ | grep -c /all"
    assert mounting("all/other", exclusive=True).shell(script).stdout == "locked\n0\n"
    with running(mounting("all/other", exclusive=True)):
        assert native.run("flock", "-n", "all/other", "true").status == 0


def test_the_lock_ends_with_a_killed_sandbox(mounting: Mounter) -> None:
    box = mounting("all/db", exclusive=True)
    with running(box) as first:
        first.process.send_signal(signal.SIGKILL)
        first.process.wait()
        assert box.run("true").status == 0


def test_of_several_that_start_together_exactly_one_runs(mounting: Mounter) -> None:
    box = mounting("all/db", exclusive=True)
    with ExitStack() as stack:
        started = [stack.enter_context(box.start("sh", "-c", "echo up; read end")) for _ in range(4)]
        said = [each.process.stdout.readline() for each in started if each.process.stdout]
    assert sorted(said) == [b"", b"", b"", b"up\n"]


def test_a_source_that_cannot_be_locked_stops_the_launch(mounting: Mounter, work: Path) -> None:
    (work / "all/db").chmod(0o300)
    result = mounting("all/db", exclusive=True).run("true")
    assert (result.status, f"cannot lock {work}/all/db" in result.stderr) == (125, True)
    (work / "all/db").chmod(0o700)
