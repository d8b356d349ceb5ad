"""The checks are in `init`, beside this file."""

from pathlib import Path

import pytest

from tests.support.machines import run_checks

pytestmark = [pytest.mark.machine, pytest.mark.slow]


def test_the_profiles_hold_on_a_kernel_that_enforces_them() -> None:
    run_checks(Path(__file__).with_name("run"))
