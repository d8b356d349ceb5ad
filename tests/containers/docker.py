"""Debian's dockerd on a private host, with `liteshield-oci` named in its daemon.json."""

import json
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.containers.engines import succeeds
from tests.containers.test_containerd import SETTINGS
from tests.support.identity import ORDINARY
from tests.support.oci import RUNTIME
from tests.support.runner import Runner, wait_until

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@contextmanager
def running_docker(host: Runner, cgroup: str) -> Iterator[Runner]:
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
    with (
        host.start("containerd", "--config", home / "containerd.toml", **QUIET),
        host.start("dockerd", "--config-file", home / "daemon.json", **QUIET),
    ):
        command = host.with_prefix("docker")
        wait_until(lambda: command.run("version").status == 0, "dockerd answers")
        yield command


def default_container(docker: Runner, *shown: Path) -> Runner:
    """Runs the host's programs as an ordinary user, under runc and Docker's default profile, with no capabilities."""
    archive = docker.directory / "links.tar"
    with tarfile.open(archive, "w") as packed:
        for name in ("bin", "sbin", "lib", "lib64"):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            packed.addfile(link)
    succeeds(docker.run("import", archive, "localhost/links"))
    mounts = [f"--volume={path}:{path}:ro" for path in ("/usr", "/etc", *shown)]
    scratch = [f"--tmpfs={path}:exec,mode=1777" for path in ("/tmp", "/var/tmp")]
    user = f"--user={ORDINARY.uid}:{ORDINARY.gid}"
    options = ("--rm", user, "--cap-drop=ALL", "--network=none", "--shm-size=1g", *mounts, *scratch)
    return docker.with_prefix("run", *options, "localhost/links", "/usr/bin/docker-init", "--")
