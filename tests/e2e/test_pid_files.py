"""A PID file that one sandbox has written is safe from the others for as long as that sandbox runs."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import ROOT, Identity, as_both_users
from tests.support.runner import Runner, Running

pytestmark = [pytest.mark.also_under("kvm", "sanitised")]

DENIAL = "another sandbox wrote this PID file and is still running"
PROBE = """
import ctypes, errno, os, sys
libc = ctypes.CDLL(None, use_errno=True)
def outcome(result):
    return errno.errorcode[ctypes.get_errno()] if result < 0 else "ok"
def probe():
    segment = outcome(libc.shmctl(32768, 2, ctypes.create_string_buffer(256)))
    print(outcome(libc.kill(4321, 0)), outcome(libc.kill(4322, 0)), segment, flush=True)
probe()
while sys.stdin.readline():
    open("app.pid").close()
    probe()
"""


@contextmanager
def holding(box: Runner, script: str = "echo 4321 >app.pid") -> Iterator[Running]:
    with box.start("sh", "-ec", f"{script}; echo up; read end") as first:
        first.read_until("up\n")
        yield first


@as_both_users
def test_another_sandbox_can_read_it_but_not_change_it(sandbox: Sandbox, work: Path) -> None:
    box = sandbox()
    changes = ["rm app.pid", "echo 7 >app.pid", "echo 7 >>app.pid", "truncate -s0 app.pid", "mv app.pid old"]
    changes += ["echo 7 >new; mv new app.pid", "ln -s app.pid link; echo 7 >link"]
    with holding(box):
        for change in changes:
            result = box.shell(change)
            assert result.status != 0, change
            assert DENIAL in result.stderr, change
        assert box.shell("cat app.pid; echo 7 >other.pid; rm other.pid").output == "4321\n"
    assert (work / "app.pid").read_text() == "4321\n"


@pytest.mark.parametrize(
    "script",
    [
        "set -C; echo 1 >app.pid",
        "echo 1 >new; mv new app.pid",
        "echo 1 >new; ln new app.pid",
        "echo 1 >new.pid; ln new.pid app.pid; rm new.pid",
        "echo 1 >app.pid; rm app.pid; echo 2 >app.pid; echo 3 >app.pid",
        "for i in $(seq 200); do echo 1 >$i.pid; mv $i.pid old; done; echo 1 >app.pid",
    ],
)
def test_it_is_live_however_it_was_made(sandbox: Sandbox, script: str) -> None:
    box = sandbox()
    with holding(box, script):
        assert DENIAL in box.run("rm", "app.pid").stderr


def test_only_the_names_of_pid_files_are_guarded(sandbox: Sandbox, native: Runner) -> None:
    guarded = ["A.PID", "a-pid", "a.pidfile", "a_pid", "pid"]
    box = sandbox()
    with holding(box, f"mkdir d d/b.pid; cd d; touch {' '.join(guarded)} rapid a.pids pid.txt a.lock"):
        box.shell("rm -r d/*")
    assert sorted(native.run("ls", "d").stdout.split()) == guarded


@pytest.mark.parametrize("ending", ["exits", "is killed", "loses the file"])
def test_another_takes_over_when_the_first(sandbox: Sandbox, work: Path, ending: str) -> None:
    box = sandbox()
    with holding(box) as first:
        if ending == "loses the file":
            (work / "app.pid").unlink()
        elif ending == "exits":
            first.finish("\n")
        else:
            first.process.kill()
            first.finish()
        with holding(box, "echo 7 >app.pid; rm app.pid; echo 8 >app.pid"):
            assert DENIAL in box.run("rm", "app.pid").stderr


def test_of_several_that_write_it_together_at_most_one_succeeds(sandbox: Sandbox) -> None:
    box = sandbox()
    with ExitStack() as stack:
        script = "echo up; read go; echo 1 >app.pid; echo $?; read end"
        started = [stack.enter_context(box.start("sh", "-c", script)) for _ in range(4)]
        for each in started:
            each.read_until("up\n")
        for each in started:
            each.send("\n")
        assert [each.read_until("\n") for each in started].count("0\n") <= 1


def test_the_programs_own_locks_are_not_in_conflict(sandbox: Sandbox) -> None:
    script = "import fcntl; f = open('app.pid', 'w'); fcntl.lockf(f, 6); fcntl.flock(f, 6); print('locked')"
    assert sandbox().run("python3", "-c", script).output == "locked\n"


def test_more_than_can_be_guarded_are_written_with_a_warning(sandbox: Sandbox, work: Path) -> None:
    result = sandbox().shell("touch $(seq -f %g.pid 200)")
    assert (result.status, len(list(work.glob("*.pid")))) == (0, 200)
    assert result.stderr.count("is not guarded against other sandboxes") == 1


def test_a_reader_is_not_told_that_the_owner_is_gone_until_it_is(sandbox: Sandbox) -> None:
    box = sandbox()
    with holding(box) as first, box.start("python3", "-c", PROBE) as reader:
        assert reader.read_until("\n") == "ESRCH ESRCH EINVAL\n"
        reader.send("\n")
        assert reader.read_until("\n") == "EPERM ESRCH EPERM\n"
        first.finish("\n")
        assert reader.finish("\n").stdout == "ESRCH ESRCH EINVAL\n"


@pytest.mark.always_under("kvm")
def test_a_second_postgresql_refuses_to_start(sandbox: Sandbox, identity: Identity, work: Path) -> None:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/postgres")).parent
    work.chmod(0o777)
    box = sandbox(**({"user": "postgres"} if identity == ROOT else {}))
    assert box.run(programs / "initdb", "--no-locale", "--no-sync", "data", timeout=120).status == 0
    itself = (programs / "postgres", "-D", "data", "-k", "/tmp", "-c", "fsync=off")
    under_a_shell = ("sh", "-c", '"$@" & wait $!', "sh", *itself)
    for first in (itself, under_a_shell):
        with box.start(*first, stderr=subprocess.STDOUT) as server:
            server.read_until("ready to accept connections")
            for second in (itself, under_a_shell):
                result = box.run(*second)
                assert result.status == 1
                assert "is still in use" in result.stderr or "already exists" in result.stderr
            server.process.kill()
            server.finish()
