"""Each target's seeds, which include every past finding, and a fixed number of inputs derived from them."""

from pathlib import Path

from tests.fuzz.catalogue import TARGETS
from tests.fuzz.running import build, fuzz_repeatably


def test_no_target_crashes_hangs_or_breaks_a_property(tmp_path: Path) -> None:
    """One test, so that no second worker waits for the build."""
    for target in TARGETS.values():
        build(target)
        assert fuzz_repeatably(target, tmp_path / target.name).executions == target.short_runs
        discoveries = list((tmp_path / target.name / "corpus").iterdir())
        is_guided = len(discoveries) > 1  # One can come from the little of the product that forks a target's child.
        assert is_guided != target.has_threads, f"coverage is to guide {target.name} unless it has threads"
