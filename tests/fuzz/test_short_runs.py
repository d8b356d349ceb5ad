"""Each target's seeds, which include every past finding, and a fixed number of inputs derived from them."""

from pathlib import Path

import pytest

from tests.fuzz.catalogue import TARGETS
from tests.fuzz.running import build, fuzz_repeatably


@pytest.mark.parametrize("is_slow", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["quick", "slow"])
def test_no_target_crashes_hangs_or_breaks_a_property(tmp_path: Path, is_slow: bool) -> None:
    """One test for many targets, so that no second worker waits for the build."""
    for target in (target for target in TARGETS.values() if target.is_slow == is_slow):
        build(target)
        assert fuzz_repeatably(target, tmp_path / target.name).executions == target.short_runs
        discoveries = list((tmp_path / target.name / "corpus").iterdir())
        is_guided = len(discoveries) > 1  # One can come from the little of the product that forks a target's child.
        assert is_guided != target.has_threads, f"coverage is to guide {target.name} unless it has threads"
