"""The fleet's test hosts have no cgroup controllers on a host of version 1, so limits are tried in a machine."""

import pytest

from tests.support.identity import needs_root
from tests.support.machines import passes_in_machine

pytestmark = [needs_root, pytest.mark.machine, pytest.mark.limits, pytest.mark.slow]


def test_limits_hold_under_the_hardened_unit():
    assert passes_in_machine(("tests/fleet/limits_under_systemd.py",), seconds=1800)
