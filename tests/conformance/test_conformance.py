"""Linux is the specification: every case prints the same and ends the same, natively and sandboxed."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from tests.conformance.families import FAMILIES, HARNESS, Variant, cases_of, variants_of
from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import ROOT, Identity, needs_root
from tests.support.programs import Programs
from tests.support.runner import Result, Runner
from tests.support.stage import Stage

SKIPPED = 77

NativeResults = dict[tuple[Path, str, Identity], Result]


def every_run() -> Iterator[Any]:
    for family in FAMILIES:
        for case in cases_of(family):
            for variant in variants_of(family):
                marks = [needs_root] if variant.identity == ROOT else []
                name = f"{family.stem}-{case}-{variant}"
                yield pytest.param(family, case, variant, variant.identity, id=name, marks=marks)


@pytest.fixture(scope="module")
def native_results() -> NativeResults:
    """Variants that differ only in the sandbox share one native run."""
    return {}


@pytest.mark.parametrize(("family", "case", "variant", "identity"), list(every_run()))
def test_matches_linux(
    family: Path,
    case: str,
    variant: Variant,
    identity: Identity,
    stage: Stage,
    programs: Programs,
    native: Runner,
    native_results: NativeResults,
    sandbox: Sandbox,
) -> None:
    program = programs.c(family, HARNESS, toolchain=variant.toolchain)
    if (program, case, identity) not in native_results:
        native_results[program, case, identity] = native.run(program, case)
        stage.reset_work(identity)
    expected = native_results[program, case, identity]
    if expected.status == SKIPPED:
        pytest.skip(f"the host lacks {expected.stdout.strip()}")
    assert expected.output, "the case observed nothing"

    runner = sandbox(host_mount(stage.work, stage.work, "rw", access=variant.access, consistency=variant.consistency))
    if not variant.patching:
        runner = runner.with_environment(LITESHIELD_PATCHING="off")
    observed = runner.run(program, case)

    if (observed.stdout, observed.status) != (expected.stdout, expected.status):
        lines = difflib.unified_diff(_lines(expected), _lines(observed), "native", "sandboxed", lineterm="")
        pytest.fail("\n".join([*lines, observed.stderr]), pytrace=False)


def _lines(result: Result) -> list[str]:
    return [*result.stdout.splitlines(), f"[exit status {result.status}]"]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.stem)
def test_every_case_that_a_program_lists_is_collected(family: Path, programs: Programs, native: Runner) -> None:
    listed = native.run(programs.c(family, HARNESS), "--list").output.split()
    assert listed
    assert sorted(listed) == sorted(cases_of(family))
