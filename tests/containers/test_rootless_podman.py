"""Podman as an ordinary user, who has subordinate IDs only in the test's own mount namespace."""

import os
import pwd

import pytest

from tests.containers.engines import succeeds
from tests.support.oci import RUNTIME
from tests.support.runner import wait_until

IMAGE = "localhost/box:1"
NOBODY = pwd.getpwnam("nobody")
PREPARE = """
    echo nobody:1800000000:65536 >/run/subordinate
    mount --bind /run/subordinate /etc/subuid
    mount --bind /run/subordinate /etc/subgid
    chmod 1777 /dev/shm
    install -d -o nobody -m 700 /run/nobody
    mount -t tmpfs tmpfs /dev/net
    mknod -m 666 /dev/net/tun c 10 200
"""


@pytest.fixture(scope="module")
def podman(host, image, copied_command):
    if not os.path.exists("/dev/net/tun"):
        pytest.skip("the host lacks /dev/net/tun")
    succeeds(host.run("sh", "-ec", PREPARE))
    host.directory.chmod(0o755)
    image.parent.chmod(0o755)
    image.chmod(0o644)
    runtime = host.directory / "liteshield-oci"
    runtime.write_text(
        f"#!/usr/bin/python3\nimport sys\nsys.path[0] = '{copied_command.parent}'\n{RUNTIME.read_text()}"
    )
    runtime.chmod(0o755)
    command = host.with_environment(HOME="/run/nobody", XDG_RUNTIME_DIR="/run/nobody").with_prefix(
        *("setpriv", "--reuid", NOBODY.pw_uid, "--regid", NOBODY.pw_gid, "--clear-groups", "podman"),
        *("--runtime", runtime, "--cgroup-manager=cgroupfs", "--events-backend=file", "--storage-driver=vfs"),
    )
    assert IMAGE in command.run("load", "--quiet", "--input", image).output
    return command


def test_a_server_is_published_entered_and_removed(podman, host):
    script = "httpd -h /www; echo up; sleep 100"
    succeeds(podman.run("run", "-d", "--pull=never", "--name=web", "-p", "8080:80", IMAGE, "sh", "-c", script))
    try:
        wait_until(lambda: podman.run("logs", "web").output == "up\n", "it has started")
        assert host.run("curl", "--silent", "http://127.0.0.1:8080/").output == "served\n"
        assert (
            podman.run("exec", "-u", "app", "web", "sh", "-c", "id -u; wget -qO- 127.0.0.1").output == "1500\nserved\n"
        )
    finally:
        succeeds(podman.run("rm", "--force", "--time=0", "web"))
    assert host.run("ls", "/run/nobody/liteshield-oci.state").output == ""
