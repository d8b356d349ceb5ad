"""One hostile workload's surroundings, in each engine. It uses only Linux's own calls, which every engine serves."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox
from tests.support.outside import Outside, confining_mounts, surroundings
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.settings import SETTINGS, Setting


@pytest.fixture(params=["userspace", "no-namespaces", "host", "kvm"])
def engine(request: pytest.FixtureRequest) -> str:
    """The second is the first, on a host that refuses them."""
    return request.param


@pytest.fixture
def sandbox_setting(engine: str) -> Setting:
    return SETTINGS[engine] if engine == "no-namespaces" else Setting(engine=engine)


@pytest.fixture
def outside(native: Runner, work: Path) -> Iterator[Outside]:
    with surroundings(native, work) as made:
        yield made


@pytest.fixture
def confine(sandbox: Sandbox, work: Path, outside: Outside) -> Sandbox:
    def make(*mounts: Mapping[str, Any], **keys: Any) -> Runner:
        return sandbox(*confining_mounts(work), *mounts, **keys)

    return make


@pytest.fixture(scope="session")
def guests(programs: Programs) -> Mapping[str, tuple[str | Path, ...]]:
    """The command of each program in programs/, by its name."""
    copies = [programs.copy(path) for path in (Path(__file__).parent / "programs").glob("*.py")]
    return {path.stem: ("python3", "-BES", path) for path in copies}
