"""Packaged services run from the unedited recordings of their units."""

import sys
from pathlib import Path

import pytest

from tests.services.table import SERVICES
from tests.support.identity import ROOT, Identity, needs_root
from tests.support.runner import TIMEOUT, Runner

pytestmark = [needs_root, pytest.mark.needs_namespaces]

ISOLATED = ("unshare", "--net", "--mount-proc", "--pid", "--fork", "--kill-child")
QUICK = ("redis",)


@pytest.fixture
def identity() -> Identity:
    return ROOT


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in SERVICES]
)
def test_a_service_lives_its_ordinary_life_with_no_denial(native: Runner, work: Path, name: str) -> None:
    trial = native.with_environment(PYTHONPATH=str(Path(__file__).parents[2])).with_prefix(*ISOLATED, sys.executable)
    result = trial.run("-m", "tests.services.trial", name, work, timeout=6 * TIMEOUT)
    assert result.status == 0, result.stdout + result.stderr
