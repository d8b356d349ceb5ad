"""Where the launcher puts its cgroup under version 2. The checks are in placement/init."""

from pathlib import Path

import pytest

from tests.support.machines import run_checks

pytestmark = [pytest.mark.machine, pytest.mark.limits]


def test_the_launcher_finds_a_place_in_each_kind_of_cgroup() -> None:
    run_checks(Path(__file__).parent / "placement/run")
