"""In CI, only a skip with a listed reason stays a skip."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.skips import ALLOWED

ROOT = Path(__file__).parents[2]
TESTS = f"""
import pytest
def test_allowed(): pytest.skip({min(ALLOWED)!r})
def test_in_the_body(): pytest.skip("no reason")
@pytest.mark.skipif(True, reason="no reason")
def test_by_a_marker(): pass
@pytest.mark.xfail
def test_known_difference(): assert False
"""


@pytest.mark.parametrize(
    ("ci", "summary"), [("", "4 skipped, 1 xfailed"), ("true", "1 failed, 1 skipped, 1 xfailed, 2 errors")]
)
def test_a_skip_fails_only_in_ci(ci: str, summary: str, tmp_path: Path) -> None:
    (tmp_path / "test_cases.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text('import pytest\npytest.importorskip("absent_module")\n')
    command = (sys.executable, "-m", "pytest", "-q", "-p", "tests.support.skips", "--continue-on-collection-errors")
    environment = os.environ | {"CI": ci, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False).stdout
    assert output.splitlines()[-1].startswith(summary), output
