"""A private place for Podman and containerd: their own network, /run and /var/lib, and a local image."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tests.support.identity import ROOT
from tests.support.images import tool
from tests.support.oci import fill_root
from tests.support.runner import Result, Runner

ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "TERM": "xterm"}

# The shell is the namespace's init. While it waits, it reaps what the engines orphan.
_PREPARE = """
    for folder in /run /var/lib /var/cache /dev/shm; do mount -t tmpfs -o mode=755 tmpfs $folder; done
    ip link set lo up
    echo ready
    exec 3<&0
    cat <&3 & wait
"""


def succeeds(result: Result) -> None:
    assert result.status == 0, result.stdout + result.stderr


@contextlib.contextmanager
def private_host(home: Path) -> Iterator[Runner]:
    """Whatever its commands leave running ends with it, as they are in its PID namespace."""
    words = ("unshare", "--mount", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", _PREPARE)
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT) as holder:
        assert holder.stdout.readline() == b"ready\n"
        init = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().strip()
        yield Runner(ROOT, home, ENVIRONMENT | {"HOME": str(home)}).with_prefix(
            "nsenter", "--target", init, "--mount", "--net", "--pid"
        )


@contextlib.contextmanager
def private_cgroup() -> Iterator[str]:
    name = f"liteshield-tests-{os.urandom(6).hex()}"
    try:
        yield f"/{name}"
    finally:
        for top in cgroups_named(name):
            for folder, _, _ in os.walk(top, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)


def cgroups_named(path: str) -> list[Path]:
    root = Path("/sys/fs/cgroup")
    return [*root.glob(path.lstrip("/")), *root.glob(f"*/{path.lstrip('/')}")]


def build_image(home: Path) -> Path:
    """An OCI archive of localhost/box:1."""
    layout, bundle, archive = home / "layout", home / "unpacked", home / "box.tar"
    image = f"{layout}:1"
    tool("umoci", "init", "--layout", layout)
    tool("umoci", "new", "--image", image)
    tool("umoci", "unpack", "--image", image, bundle)
    fill_root(bundle / "rootfs")
    tool("umoci", "repack", "--image", image, bundle)
    tool("umoci", "config", "--image", image, "--config.env=PATH=/bin", "--config.cmd=sleep", "--config.cmd=1000")
    tool("skopeo", "--insecure-policy", "copy", "--quiet", f"oci:{image}", f"oci-archive:{archive}:localhost/box:1")
    return archive
