"""Debian's containerd and its runc shim, with `ctr run --runc-binary liteshield-oci`."""

import shlex
import subprocess

import pytest

from tests.containers.engines import cgroups_named, succeeds
from tests.support.oci import RUNTIME
from tests.support.runner import wait_until
from tests.support.terminal import on_terminal

IMAGE = "localhost/box:1"
SETTINGS = """
version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
"""


@pytest.fixture(scope="module")
def ctr(host, image):
    (settings := host.directory / "containerd.toml").write_text(SETTINGS)
    with host.start("containerd", "--config", settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        command = host.with_prefix("ctr")
        wait_until(lambda: command.run("version").status == 0, "containerd answers")
        assert IMAGE in command.run("images", "import", image).output
        yield command


@pytest.fixture
def run(ctr, host, cgroup):
    """The start of a command that makes a container. Afterwards nothing of any may be left."""
    wrapper = host.directory / "runtime"
    wrapper.write_text(
        f'#!/bin/sh\nexec {shlex.join([str(RUNTIME), "--policies", f"{host.directory}/policies"])} "$@"\n'
    )
    wrapper.chmod(0o755)
    yield ctr.with_prefix("run", "--runc-binary", wrapper, "--cgroup", f"{cgroup}/one")
    for name in ctr.run("containers", "list", "--quiet").output.split():
        ctr.run("tasks", "delete", "--force", name)
        ctr.run("containers", "delete", name)
    assert host.run("find", "/run", "-path", "/run/containerd/runc/default/*").output == ""
    assert cgroups_named(f"{cgroup}/one") == []
    wait_until(lambda: host.run("pgrep", "^liteshield").status == 1, "every process has ended")


def status(ctr):
    return ctr.run("tasks", "list").output.split()[-1]


def test_a_command_runs_under_its_policy_with_its_streams_and_exit_code(run):
    script = "read word; echo $word; mkdir /new; exit 3"
    flags = ("--rm", "--seccomp", "--annotation", "io.liteshield.policy=strict")
    result = run.run(*flags, IMAGE, "one", "sh", "-c", script, text="in\n")
    assert (result.status, result.stdout) == (3, "in\n")
    assert "the policy blocks it (strict.yaml:2)" in result.stderr


def test_a_refusal_reaches_the_user(run):
    result = run.run("--rm", "--annotation", "io.liteshield.policy=/etc/passwd", IMAGE, "one", "true")
    assert result.status == 1
    assert "OCI runtime create failed: io.liteshield.policy is" in result.stderr


def test_a_terminal_works(run):
    with on_terminal(run, "--rm", "-t", IMAGE, "one", "sh") as terminal:
        terminal.read_until("# ")
        terminal.type("test -t 0 && exit 4\n")
        assert terminal.job.finish().status == 4


@pytest.mark.limits
def test_a_task_is_entered_listed_measured_paused_and_killed(run, ctr):
    succeeds(run.run("-d", "--memory-limit", 200 << 20, IMAGE, "one", "sleep", "100"))
    assert ctr.run("tasks", "exec", "--exec-id=a", "one", "sh", "-c", "echo kept >/note; exit 4").status == 4
    with on_terminal(ctr, "tasks", "exec", "-t", "--exec-id=b", "one", "sh") as terminal:
        terminal.read_until("# ")
        terminal.type("cat /note; exit 5\n")
        terminal.read_until("kept")
        assert terminal.job.finish().status == 5
    assert len(ctr.run("tasks", "ps", "one").output.splitlines()) > 3
    assert str(200 << 20) in ctr.run("tasks", "metrics", "one").output
    succeeds(ctr.run("tasks", "pause", "one"))
    assert status(ctr) == "PAUSED"
    succeeds(ctr.run("tasks", "resume", "one"))
    succeeds(ctr.run("tasks", "kill", "one"))
    wait_until(lambda: status(ctr) == "STOPPED", "it has stopped")
    assert "143" in ctr.run("tasks", "delete", "one").stderr
