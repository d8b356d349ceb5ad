"""The probes notice a feature that is missing, as it is under a container's seccomp profile."""

import errno
import json
import socket
import subprocess
import sys

import pytest

from liteshield.doctor.host import check_kernel
from liteshield.system import landlock
from tests.support.installation import COMMAND
from tests.support.namespaces import LANDLOCK_WITH_SCOPES

WITHOUT_NAMESPACES = "warning" if landlock.version() >= LANDLOCK_WITH_SCOPES else "failed"
WITHOUT_A_SYSCALL = f"""
import json, sys
from liteshield.compiler.bpf import binding
from liteshield.doctor.host import check_host
seccomp = binding()
profile = seccomp.SyscallFilter(seccomp.ALLOW)
profile.add_rule(seccomp.ERRNO({errno.EPERM}), sys.argv[1])
profile.load()
print(json.dumps(check_host()))
"""


@pytest.mark.parametrize(
    ("missing", "name", "expected"),
    [
        ("unshare", "user namespaces", WITHOUT_NAMESPACES),
        ("mount", "private /proc", WITHOUT_NAMESPACES),
        ("seccomp", "seccomp user notification", "failed"),
        ("prctl", "Syscall User Dispatch", "failed"),
        ("ioctl", "SYNC_WAKE_UP (optional)", "warning"),
    ],
)
def test_a_missing_feature_is_reported_with_a_fix(missing, name, expected):
    checks = json.loads(subprocess.check_output([sys.executable, "-c", WITHOUT_A_SYSCALL, missing]))
    ((status, detail, fix, _),) = (rest for found, *rest in checks if found == name)
    assert status == expected
    assert detail
    assert fix


@pytest.mark.parametrize(
    ("release", "status"), [("5.15.0-91-generic", "failed"), ("6.0.19", "failed"), ("6.1.0-18", "ok"), ("10.0", "ok")]
)
def test_the_kernel_version_is_compared_by_number(release, status):
    assert check_kernel(release).status == status


def test_a_compositions_new_folders_and_its_port_for_metrics_are_checked(tmp_path):
    (tmp_path / "file").touch()
    mounts = [
        {"path": f"/{name}", "type": "host", "source": f"{name}/data", "create": True} for name in ("new", "file")
    ]
    workloads = {"a": {"command": ["true"], "filesystem": mounts}}
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        (tmp_path / "c.yaml").write_text(json.dumps({"version": 1, "metrics": port, "workloads": workloads}))
        result = subprocess.run(
            [COMMAND, "doctor", "--format=json", "-p", tmp_path / "c.yaml"], capture_output=True, check=False
        )
    failed = {check["name"] for check in json.loads(result.stdout)["checks"] if check["status"] == "failed"}
    assert failed == {"a: source of /file", f"metrics: port 127.0.0.1:{port}"}
