"""The checks are in `init`, beside this file."""

from pathlib import Path

import pytest

from tests.support.machines import run_checks

pytestmark = [pytest.mark.machine, pytest.mark.slow]


def test_the_kvm_engine_matches_linux_on_an_emulated_amd_v() -> None:
    run_checks(Path(__file__).with_name("run"))
