"""FIFOs that are older than the sandbox."""

import os
import select
import tarfile
from pathlib import Path

import pytest

from tests.support import images
from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.runner import Runner, read_until

pytestmark = pytest.mark.also_under("kvm", "sanitised")

TALK = "echo hello >pipe & cat pipe"


@as_both_users
def test_a_fifo_of_an_earlier_run_connects_the_next_ones_processes(sandbox: Sandbox) -> None:
    runner = sandbox()
    assert runner.shell("mkfifo first; chmod 640 first; mv first pipe").output == ""
    result = runner.shell(f"stat -c %A pipe; {TALK}")
    assert (result.output, result.stderr) == ("prw-r-----\nhello\n", "")


def test_a_fifo_in_an_overlays_source_connects_processes(sandbox: Sandbox, native: Runner, work: Path) -> None:
    assert native.shell("mkdir src; mkfifo src/pipe").output == ""
    overlay = {"path": "/app", "type": "overlay", "source": str(work / "src")}
    assert sandbox(overlay, workdir="/app").shell(TALK).output == "hello\n"


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_a_fifo_in_an_image_connects_processes(cli: Runner, work: Path, mode: str) -> None:
    source = images.write_layout(work / "image", images.layer(images.Entry("pipe", tarfile.FIFOTYPE)))
    mount = f"{{path: /app, type: image, source: {source}, mode: {mode}}}"
    (work / "policy.yaml").write_text(f"version: 1\nextends: [base]\nworkdir: /app\nfilesystem: [{mount}]\n")
    cached = cli.with_environment(LITESHIELD_IMAGE_CACHE=str(work / "cache"))
    assert cached.run("run", "-p", "policy.yaml", "sh", "-c", TALK).output == "hello\n"


def test_the_workload_cannot_make_a_fifo_of_the_host_its_own(sandbox: Sandbox, native: Runner) -> None:
    assert native.run("mkfifo", "pipe").output == ""
    result = sandbox().shell("chmod +t pipe; echo hello >pipe")
    assert (result.status, "none of the host's FIFOs" in result.stderr) == (2, True)


def test_a_process_of_the_host_is_not_reached_and_the_wait_is_explained(sandbox: Sandbox, work: Path) -> None:
    runner = sandbox()
    assert runner.run("mkfifo", "pipe").output == ""
    with (
        open(os.open(work / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader,
        runner.start("sh", "-c", "echo hello >pipe & read go; cat pipe") as running,
    ):
        assert running.process.stderr
        read_until(running.process.stderr.fileno(), "is waiting for the other end of the FIFO")
        assert running.finish("go\n").output == "hello\n"
        assert select.select([reader], [], [], 0)[0] == []
