"""Packaged services run from the unedited recordings of their units."""

import os
import sys
from pathlib import Path

import pytest

from tests.services.table import SERVICES
from tests.services.table.databases import MONGODB
from tests.support.identity import ROOT, Identity, needs_root
from tests.support.runner import TIMEOUT, Runner

pytestmark = [needs_root, pytest.mark.needs_namespaces]

ISOLATED = ("unshare", "--net", "--ipc", "--mount-proc", "--pid", "--fork", "--kill-child")
IN_CI = ("nginx", "haproxy", "node", "redis", "postgresql", "unbound")
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def identity() -> Identity:
    return ROOT


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in IN_CI else pytest.mark.slow) for name in SERVICES]
)
def test_a_service_lives_its_ordinary_life_with_no_denial(native: Runner, work: Path, name: str) -> None:
    if name == "mongodb" and not os.path.isdir(MONGODB):
        pytest.skip("the host lacks MongoDB, which `make test-services` installs with micromamba")
    trial = native.with_prefix(*ISOLATED, "env", "--chdir", CHECKOUT, sys.executable, "-m", "tests.services.trial")
    result = trial.run(name, work, *os.environ.get("TRIAL_ARGS", "").split(), timeout=20 * TIMEOUT)
    assert result.status == 0, result.stdout + result.stderr
