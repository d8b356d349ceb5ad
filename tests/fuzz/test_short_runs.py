"""Each target's seeds, which include every past finding, and a fixed number of inputs derived from them."""

from pathlib import Path

from tests.fuzz.catalogue import TARGETS
from tests.fuzz.running import build, fuzz, plant_seeds


def test_no_target_crashes_hangs_or_breaks_a_property(tmp_path: Path) -> None:
    """One test, so that no second worker waits for the build."""
    for target in TARGETS.values():
        folder = tmp_path / target.name
        build(target)
        plant_seeds(target, folder)
        assert fuzz(target, folder, "-seed=1", f"-runs={target.short_runs}").executions == target.short_runs
        assert len(list((folder / "corpus").iterdir())) > len(target.seeds()), f"{target.name} reached nothing new"
