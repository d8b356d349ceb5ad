"""The tests that are marked `limits`, again in a machine with cgroups of version 2.

A host gives each controller to one version only, so no namespace can stand in for the machine.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.identity import needs_root
from tests.support.machines import debian_kernel
from tests.support.slow import slow

pytestmark = [needs_root, pytest.mark.machine, pytest.mark.limits]

ISOLATED = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
PYTEST = (
    sys.executable,
    "-m",
    "pytest",
    "-q",
    "-rpfE",
    "--color=no",
    "--tb=short",
    "-p",
    "no:cacheprovider",
    "--durations=5",
)

# Emulation makes each start of Python take seconds, and running out of memory minutes on a busy host. So `make test`
# has only the launcher's and the OCI runtime's handling of cgroups.
SAMPLE = (
    "tests/e2e/test_resources.py::test_the_next_launch_sweeps_a_killed_launchers_cgroups_and_no_others",
    "tests/containers/test_runtime.py::test_an_update_stays_within_the_policy",
)
ALL = ("-m", "limits and not slow and not machine", "--ignore=tests/conformance")


@pytest.mark.parametrize("tests", [pytest.param(SAMPLE, id="sample"), slow(ALL, id="all")])
def test_limits_hold_under_version_2(tests: tuple[str, ...], tmp_path: Path) -> None:
    """A skip in the machine fails, and so does finding no test."""
    command = (*ISOLATED, Path(__file__).parent / "suite/run", debian_kernel(), tmp_path, *PYTEST, *tests)
    console = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace", check=False).stdout
    print(console)
    assert "exit status 0" in console.splitlines()
