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

# Emulation makes each start of Python take seconds, so `make test` has one test for each way to set limits.
SAMPLE = (
    "tests/e2e/test_resources.py::test_memory_and_processes_meet_their_limits_and_the_report_says_which[root]",
    "tests/e2e/compose/test_limits.py::test_each_meets_its_limit_and_the_neighbour_keeps_serving",
    "tests/containers/test_runtime.py::test_an_update_stays_within_the_policy",
    "tests/containers/test_podman.py::test_memory_is_limited",
)
ALL = ("-m", "limits and not slow and not machine", "--ignore=tests/conformance")


@pytest.mark.parametrize("tests", [pytest.param(SAMPLE, id="sample"), slow(ALL, id="all")])
def test_limits_hold_under_version_2(tests: tuple[str, ...], tmp_path: Path) -> None:
    """A skip in the machine fails, and so does finding no test."""
    command = (*ISOLATED, Path(__file__).parent / "suite/run", debian_kernel(), tmp_path, *PYTEST, *tests)
    console = subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace", check=False).stdout
    print(console)
    assert "exit status 0" in console.splitlines()
