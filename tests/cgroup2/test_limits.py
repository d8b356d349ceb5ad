"""The tests that are marked `limits`, again in a machine with cgroups of version 2.

A host gives each controller to one version only, so no namespace can stand in for the machine.
"""

import pytest

from tests.support.identity import needs_root
from tests.support.machines import passes_in_machine
from tests.support.slow import slow

pytestmark = [needs_root, pytest.mark.machine, pytest.mark.limits]

# Emulation makes each start of Python take seconds, and running out of memory minutes on a busy host. So `make test`
# has only the launcher's and the OCI runtime's handling of cgroups.
SAMPLE = (
    "tests/e2e/test_resources.py::test_the_next_launch_sweeps_a_killed_launchers_cgroups_and_no_others",
    "tests/containers/test_runtime.py::test_an_update_stays_within_the_policy",
)
# These start Python many times, and use cgroups mainly to find what remains. test_kills.py covers their removal.
LEFT_OUT = ("conformance", *(f"faults/test_{name}_kills.py" for name in ("changes", "gateway", "manager")))
ALL = ("-m", "limits and not slow and not machine", *(f"--ignore=tests/{path}" for path in LEFT_OUT))


@pytest.mark.parametrize("tests", [pytest.param(SAMPLE, id="sample"), slow(ALL, id="all")])
def test_limits_hold_under_version_2(tests: tuple[str, ...]) -> None:
    assert passes_in_machine(("-rpfE", *tests), seconds=3600)
