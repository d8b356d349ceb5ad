"""Debian's dockerd, with `liteshield-oci` named in its daemon.json."""

import json
import subprocess

import pytest

from tests.containers.engines import succeeds
from tests.containers.test_containerd import SETTINGS
from tests.support.images import tool
from tests.support.oci import RUNTIME
from tests.support.runner import wait_until

IMAGE = "localhost/box:1"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture(scope="module")
def docker(host, image, cgroup):
    home = host.directory
    settings = {
        "runtimes": {"liteshield": {"path": str(RUNTIME)}},
        "containerd": "/run/containerd/containerd.sock",
        "storage-driver": "vfs",
        "bridge": "none",
        "iptables": False,
        "cgroup-parent": cgroup,
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        # Otherwise it writes to the host's /etc/docker.
        "deprecated-key-path": str(home / "key.json"),
    }
    (home / "daemon.json").write_text(json.dumps(settings))
    (home / "containerd.toml").write_text(SETTINGS)
    archive = home / "saved.tar"
    tool("skopeo", "--insecure-policy", "copy", "--quiet", f"oci-archive:{image}", f"docker-archive:{archive}:{IMAGE}")
    with (
        host.start("containerd", "--config", home / "containerd.toml", **QUIET),
        host.start("dockerd", "--config-file", home / "daemon.json", **QUIET),
    ):
        command = host.with_prefix("docker")
        wait_until(lambda: command.run("version").status == 0, "dockerd answers")
        succeeds(command.run("load", "--input", archive))
        yield command


def test_a_container_is_run_entered_and_stopped(docker, host):
    script = 'trap "exit 7" TERM; echo seen >/tmp/note; echo ready; sleep 100 & wait'
    succeeds(docker.run("run", "-d", "--runtime", "liteshield", "--name", "one", IMAGE, "sh", "-c", script))
    try:
        wait_until(lambda: docker.run("logs", "one").stdout == "ready\n", "it is ready")
        assert host.run("pgrep", "-x", "liteshield-ocim").status == 0
        job = docker.run("exec", "one", "sh", "-c", "cat /tmp/note; exit 3")
        assert (job.status, job.stdout) == (3, "seen\n")
        succeeds(docker.run("stop", "one"))
        assert docker.run("inspect", "--format", "{{.State.ExitCode}}", "one").output == "7\n"
        assert docker.run("logs", "one").stderr == ""
    finally:
        docker.run("rm", "--force", "one")
    wait_until(lambda: host.run("pgrep", "^liteshield").status == 1, "every process has ended")
