"""Busy call sites are rewritten, where that is safe and unless it is switched off."""

import shutil
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.programs import Programs
from tests.support.runner import Runner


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


@pytest.mark.parametrize(
    ("mount", "patching", "later"),
    [
        ({"type": "host", "consistency": "cached"}, "on", "patched"),
        ({"type": "overlay"}, "on", "patched"),
        ({"type": "host", "consistency": "cached"}, "off", "intact"),
        ({"type": "host", "mode": "rw"}, "on", "intact"),
    ],
)
def test_later_processes_start_with_the_busy_sites_of_an_unchanging_file_patched(
    sandbox: Sandbox,
    programs: Programs,
    sources: Path,
    native: Runner,
    mount: dict[str, str],
    patching: str,
    later: str,
) -> None:
    shutil.copy(programs.c(sources / "short_lived_sites.c"), native.directory / "sites")
    runner = sandbox(filesystem=[{"path": "/tools", "source": str(native.directory), **mount}])
    script = "for run in $(seq 12); do /tools/sites || exit; done"
    lines = runner.with_environment(LITESHIELD_PATCHING=patching).shell(script).output.splitlines()
    assert lines == 8 * ["busy intact, rare intact"] + 4 * [f"busy {later}, rare intact"]
