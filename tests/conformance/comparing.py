"""Runs a case natively, and holds a sandbox's result against that."""

import difflib
from pathlib import Path

import pytest

from tests.support.identity import Identity
from tests.support.runner import Result, Runner
from tests.support.stage import Stage

SKIPPED = 77

_native_results: dict[tuple[Path, str, Identity], Result] = {}
"""Runs that differ only in the sandbox share one native run."""


def native_result(program: Path, case: str, native: Runner, stage: Stage) -> Result:
    """Leaves the working directory empty. Skips the test if the host lacks what the case needs."""
    key = program, case, native.identity
    if key not in _native_results:
        _native_results[key] = native.run(program, case)
        stage.reset_work(native.identity)
    result = _native_results[key]
    if result.status == SKIPPED:
        pytest.skip(f"the host lacks {result.stdout.strip()}")
    assert result.output, "the case observed nothing"
    return result


def assert_same(expected: Result, observed: Result) -> None:
    if (observed.stdout, observed.status) != (expected.stdout, expected.status):
        lines = difflib.unified_diff(_lines(expected), _lines(observed), "native", "sandboxed", lineterm="")
        pytest.fail("\n".join([*lines, observed.stderr]), pytrace=False)


def _lines(result: Result) -> list[str]:
    return [*result.stdout.splitlines(), f"[exit status {result.status}]"]
