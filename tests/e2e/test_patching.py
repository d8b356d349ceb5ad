"""Busy call sites are rewritten, where that is safe and unless it is switched off."""

from pathlib import Path

from tests.support.bundles import Sandbox
from tests.support.programs import Programs


def test_each_safe_shape_of_site_is_patched(sandbox: Sandbox, programs: Programs, sources: Path) -> None:
    assert sandbox().run(programs.c(sources / "call_sites.c")).output.splitlines() == [
        "load: 100 patched",
        "long nop: 100 patched",
        "seven nop: 100 patched",
        "breakpoints: 100 patched",
        "lookalike: 100 intact",
    ]


def test_no_site_is_patched_when_patching_is_off(sandbox: Sandbox, programs: Programs, sources: Path) -> None:
    runner = sandbox().with_environment(LITESHIELD_PATCHING="off")
    assert runner.run(programs.c(sources / "call_sites.c")).output.count(": 100 intact") == 5
