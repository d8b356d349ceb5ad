"""Fixtures for the end-to-end tests."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.cgroups import Cgroups, delegated
from tests.support.identity import Identity
from tests.support.loopback import free_port
from tests.support.programs import Programs


@pytest.fixture(scope="session")
def sources() -> Path:
    return Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def tcp_server(programs: Programs, sources: Path) -> Path:
    return programs.copy(sources / "tcp_server.py")


@pytest.fixture
def host_port() -> int:
    return free_port()


@pytest.fixture
def guest_port() -> int:
    """Every port of the private loopback is free."""
    return 8080


@pytest.fixture
def cgroups(identity: Identity) -> Iterator[Cgroups]:
    with delegated(identity) as own:
        yield own
