"""A file that does not answer holds up only the processes that wait for it."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import ROOT, Identity, needs_root
from tests.support.runner import Runner, Running, read_until
from tests.support.stage import Stage

pytestmark = [needs_root, pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="this host has no FUSE")]

SlowSandbox = Callable[..., Runner]

OTHER_WORK = "echo host >file; cat file; rm file; ls /usr/bin/env; echo private >/tmp/file; cat /tmp/file; echo done"
OTHER_OUTPUT = "host\n/usr/bin/env\nprivate\ndone\n"


@pytest.fixture
def identity() -> Identity:
    return ROOT


@pytest.fixture
def slow_sandbox(stage: Stage, sandbox: Sandbox) -> SlowSandbox:
    """Sandboxes with programs/slow_fs.c at /slow."""
    program, point = stage.programs / "slow_fs", stage.root / "slow"
    if not program.exists():
        source = Path(__file__).parent / "programs" / "slow_fs.c"
        command = ["gcc", "-D_GNU_SOURCE", "-I/usr/include/fuse3", str(source), "-lfuse3", "-o", str(program)]
        subprocess.run(command, check=True, timeout=300)
        point.mkdir()

    def make(**keys: Any) -> Runner:
        runner = sandbox(host_mount("/slow", point, access="delegated"), **keys)
        return replace(runner, prefix=(program, point, *runner.prefix))

    return make


def _others_carry_on(running: Running, work: Path, hanging: int = 1) -> str:
    """Returns what the slow commands print once they may."""
    assert running.process.stderr
    try:
        read_until(running.process.stderr.fileno(), "hanging\n" * hanging)
        running.send("\n")
        assert running.read_until("done\n") == OTHER_OUTPUT
    finally:
        (work / "go").touch()
    result = running.finish()
    assert result.status == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat /slow/read", "x"),
        ("cat /slow/open", "x"),
        ("stat -c %s /slow/stat", "1\n"),
        ("ls /slow/list", "x\n"),
        ("cat /slow/close >/dev/null; test -e file", ""),
    ],
    ids=["read", "open", "stat", "list", "close"],
)
def test_a_slow_file_holds_up_no_other_mount(slow_sandbox: SlowSandbox, work: Path, command: str, output: str) -> None:
    with slow_sandbox().start("sh", "-c", f"{{ {command}; }} & read go; {OTHER_WORK}; wait") as running:
        assert _others_carry_on(running, work) == output


def test_a_slow_file_holds_up_no_other_file_of_its_mount(slow_sandbox: SlowSandbox, work: Path) -> None:
    script = f"cat /slow/read & read go; cat /slow/other >/dev/null && {OTHER_WORK}; wait"
    with slow_sandbox().start("sh", "-c", script) as running:
        assert _others_carry_on(running, work) == "x"


def test_more_slow_readers_than_threads_hold_up_no_other_mount(slow_sandbox: SlowSandbox, work: Path) -> None:
    script = f"for i in $(seq 30); do cat /slow/read & done; read go; {OTHER_WORK}; wait"
    with slow_sandbox().start("sh", "-c", script) as running:
        assert _others_carry_on(running, work, hanging=8) == "x" * 30


def test_a_killed_readers_request_reaches_no_file_that_takes_its_place(slow_sandbox: SlowSandbox, work: Path) -> None:
    script = f"""cat /slow/open & opener=$!; cat /slow/read & reader=$!; read go; kill -9 $opener $reader; wait
        echo mine >kept; exec 3<kept 4<kept 5<kept; {OTHER_WORK}
        until [ -e go ]; do sleep 0.02; done; cat /slow/other /dev/fd/3 /dev/fd/4 /dev/fd/5"""
    with slow_sandbox().start("sh", "-c", script) as running:
        assert _others_carry_on(running, work, hanging=2) == "x" + "mine\n" * 3


def test_a_slow_file_that_fs_found_by_polling_holds_up_no_other(slow_sandbox: SlowSandbox, work: Path) -> None:
    runner = slow_sandbox(services={"fs": {"spin": "1ms"}})
    with runner.start("sh", "-c", f"cat /slow/read & read go; {OTHER_WORK}; wait") as running:
        assert _others_carry_on(running, work) == "x"
