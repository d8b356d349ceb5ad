"""--systemd-cgroup and cgroups of version 2, with a real systemd that manages one cgroup of the test's own."""

import subprocess

import pytest

from tests.containers.engines import cgroups_named, succeeds
from tests.support.oci import RUNTIME, Runtime, fill_root
from tests.support.runner import wait_until

IDLE = "echo ready; exec sleep 100"
SCOPE = "/pods.slice/pods-a.slice/engine-one.scope"
# A /run/systemd/system that cannot be written is what rootless Podman finds.
MANAGER = """
    mkdir -p /run/systemd/system /run/user/0 /run/units
    mount -t tmpfs -o ro tmpfs /run/systemd/system
    printf '[Unit]\\nDefaultDependencies=no\\n' >/run/units/default.target
    umount --lazy /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    SYSTEMD_UNIT_PATH=/run/units SYSTEMD_GENERATOR_PATH=/run/units exec /lib/systemd/systemd --user
"""


@pytest.fixture(scope="module")
def managed(host, cgroup):
    mounted = host.run("findmnt", "--noheadings", "--types", "cgroup2", "--output", "TARGET").stdout.split()
    if not mounted:
        pytest.skip("the host has no cgroups of version 2")
    enter = f'mkdir {mounted[0]}{cgroup} && echo 0 >{mounted[0]}{cgroup}/cgroup.procs && exec "$@"'
    host = host.with_environment(XDG_RUNTIME_DIR="/run/user/0")
    words = ("sh", "-c", enter, "sh", "unshare", "--cgroup", "sh", "-ec", MANAGER)
    with host.start(*words, stdout=subprocess.DEVNULL):
        wait_until(lambda: host.run("systemctl", "--user", "is-active", "default.target").status == 0, "it is up")
        pid = host.run("pgrep", "-x", "systemd").output.strip()
        yield host.with_prefix("nsenter", "--target", pid, "--cgroup")


def test_a_container_lives_in_its_scope_and_takes_it_along(managed, cgroup, work):
    fill_root(work / "rootfs")
    oci = Runtime(managed.with_prefix(RUNTIME, "--systemd-cgroup"), work, work / "rootfs")
    with oci.running("one", IDLE, linux={"cgroupsPath": "pods-a.slice:engine:one"}):
        assert managed.run("systemctl", "--user", "is-active", "engine-one.scope").output == "active\n"
        assert f"0::{SCOPE}/container\n" in managed.run("cat", f"/proc/{oci.state('one')['pid']}/cgroup").output
        succeeds(oci("pause", "one"))
        assert oci.state("one")["status"] == "paused"
        succeeds(oci("resume", "one"))
        assert oci("exec", "one", "echo", "thawed").output == "thawed\n"
    wait_until(lambda: not cgroups_named(cgroup + SCOPE), "the scope is gone")
    assert oci.leftovers() == []
