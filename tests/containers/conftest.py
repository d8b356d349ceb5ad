import os
import tempfile
from pathlib import Path

import pytest

from tests.containers.engines import build_image, private_cgroup, private_host
from tests.support.identity import ROOT


@pytest.fixture(scope="session", autouse=True)
def _started_by_root():
    if os.geteuid() != 0:
        pytest.skip("the tests were not started by root")


@pytest.fixture
def identity():
    return ROOT


@pytest.fixture(scope="session")
def image(stage):
    return build_image(Path(tempfile.mkdtemp(dir=stage.root)))


@pytest.fixture(scope="module")
def cgroup():
    with private_cgroup() as path:
        yield path


@pytest.fixture(scope="module")
def host(stage, cgroup):
    home = Path(tempfile.mkdtemp(dir=stage.root))
    (home / "policies").mkdir()
    (home / "policies/strict.yaml").write_text("version: 1\nsyscalls: {block: [mkdir, mkdirat]}\n")
    with private_host(home) as runner:
        yield runner
