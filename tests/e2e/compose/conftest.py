from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.compositions import Project
from tests.support.runner import Runner


@pytest.fixture
def project(cli: Runner, work: Path) -> Iterator[Project]:
    # Longer than a socket's address can be.
    state = work / ("state-" + "x" * 110)
    project = Project(cli.with_prefix("compose", "--state-dir", state), work, state)
    yield project
    project.succeed("down")
    crash_log = state / "supervisor.log"
    assert not crash_log.exists() or crash_log.read_text() == ""
