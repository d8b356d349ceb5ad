"""The checks are in `init`, beside this file."""

from pathlib import Path

import pytest

from tests.support.machines import run_checks

pytestmark = [pytest.mark.machine, pytest.mark.limits]


def test_the_launcher_finds_a_place_in_each_kind_of_cgroup() -> None:
    run_checks(Path(__file__).with_name("run"))
