"""Fixtures for the tests of large applications."""

from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def application_sources() -> Path:
    return Path(__file__).parent / "programs"
