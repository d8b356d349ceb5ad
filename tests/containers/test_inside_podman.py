"""LiteShield inside an ordinary Podman container, with the options that docs/hosts.md gives."""

import os
import subprocess

import pytest

from liteshield.doctor.kvm import check_kvm
from tests.support.installation import COMMAND
from tests.support.namespaces import require_scopes

# Debian's crun refuses a host with both cgroup versions.
PODMAN = "podman --runtime runc --storage-driver vfs --cgroup-manager cgroupfs --events-backend none"
WITH_EVERY_FEATURE = """
    liteshield run -- echo userspace
    liteshield run --engine host -- echo host
    echo '{version: 1, extends: [base], network: {mode: stack, publish: ["8080:80"]}}' >stack.yaml
    liteshield run -p stack.yaml -- echo stack
    echo '{version: 1, extends: [base], filesystem: [{path: /data, type: ext2, source: v.img, mode: rw}]}' >volume.yaml
    liteshield volume create v.img --size 16M
    liteshield run -p volume.yaml -- sh -c 'echo volume >/data/file && cat /data/file'
    liteshield volume check v.img --repair >/dev/null
    liteshield profile record -o recorded.yaml -- echo recorded
"""


@pytest.fixture
def run(host, cgroup, copied_command, work):
    """Runs a script as user 1000, among the host's programs."""
    (work / "root").mkdir()
    for name in ("bin", "sbin", "lib", "lib64"):
        (work / "root" / name).symlink_to(f"usr/{name}")
    shown = ("/usr", "/etc/ld.so.cache", "/etc/mke2fs.conf", copied_command.parent)
    mounts = [f"--volume={path}:{path}:ro" for path in shown]
    function = f'liteshield() {{ PYTHONPATH={copied_command.parent} /usr/bin/python3 {copied_command} "$@"; }}'
    podman = host.with_prefix(*PODMAN.split(), "run", "--rm", "--user=1000", "--network=none", "--tmpfs=/tmp")
    podman = podman.with_prefix("--cgroup-parent", cgroup, "--cgroups=no-conmon", "--ulimit=host", *mounts)
    return lambda script, *options: podman.run(
        *options, "--rootfs", work / "root", "sh", "-ec", f"{function}\ncd /tmp\n{script}", timeout=120
    )


@pytest.fixture
def options(work):
    (work / "liteshield.json").write_bytes(subprocess.check_output([COMMAND, "host-profile", "container-seccomp"]))
    return f"--security-opt=seccomp={work}/liteshield.json", "--security-opt=unmask=ALL"


@pytest.mark.parametrize("given", [slice(0), slice(1), slice(1, 2)], ids=["neither", "seccomp", "unmask"])
def test_each_option_is_needed_and_both_are_named(run, options, given):
    result = run("liteshield run --engine host -- true", *options[given])
    assert result.status == 125
    assert "seccomp=liteshield.json" in result.stderr
    assert "unmask=ALL" in result.stderr


def test_with_both_every_feature_works(run, options):
    assert run(WITH_EVERY_FEATURE, *options).output.split() == ["userspace", "host", "stack", "volume", "recorded"]


def test_with_neither_all_but_the_host_engine_works(run):
    require_scopes()
    script = WITH_EVERY_FEATURE.replace("liteshield run --engine host -- echo host", "")
    assert run(script).output.split() == ["userspace", "stack", "volume", "recorded"]


def test_the_kvm_engine_needs_only_the_device(run, options, host):
    if (check := check_kvm()).status != "ok":
        pytest.skip(f"the host has no usable KVM ({check.detail})")
    device = os.stat("/dev/kvm").st_rdev
    assert host.run("mknod", "-m", "666", "/run/kvm", "c", os.major(device), os.minor(device)).status == 0
    assert run("liteshield run --engine kvm -- echo kvm", *options, "--device=/run/kvm:/dev/kvm").output == "kvm\n"
