"""Fixtures for the long tests of `mode: stack`."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support import tap
from tests.support.programs import Programs

SOURCES = Path(__file__).parents[1] / "e2e" / "programs"


@pytest.fixture
def private_tap() -> Iterator[None]:
    with tap.private_tap():
        yield


@pytest.fixture(scope="session")
def tcp_server(programs: Programs) -> Path:
    return programs.copy(SOURCES / "tcp_server.py")


@pytest.fixture(scope="session")
def udp_echo(programs: Programs) -> Path:
    return programs.copy(SOURCES / "udp_echo.py")


@pytest.fixture(scope="session")
def dial(programs: Programs) -> Path:
    return programs.copy(SOURCES / "dial.py")
