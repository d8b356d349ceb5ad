"""Processes that are killed in the middle of file operations leave the tree whole."""

from pathlib import Path

import pytest

from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.slow import slow

SOURCE = Path(__file__).parent / "programs" / "killed_workers.c"

pytestmark = pytest.mark.also_under("kvm")


@pytest.mark.parametrize(("seed", "kills"), [(1, 150), *(slow(seed, 900) for seed in range(2, 6))])
@pytest.mark.parametrize(
    "backend", [pytest.param("native", marks=pytest.mark.not_under("kvm")), "mount", "tmpfs", "overlay", "changes"]
)
def test_the_tree_stays_whole(
    backend: str, seed: int, kills: int, guest: Runner, native: Runner, programs: Programs
) -> None:
    program = programs.c(SOURCE)
    script = f"{program} {seed} {kills} && ls -A"
    if backend == "tmpfs":
        script = f"{program} fill && {script}"
    else:
        assert native.run(program, "fill").output == ""
    assert guest.shell(script, timeout=kills).output == "whole\n"
