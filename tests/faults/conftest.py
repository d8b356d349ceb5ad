from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.cgroups import Cgroups, delegated
from tests.support.identity import Identity
from tests.support.programs import Programs
from tests.support.stage import Stage


@pytest.fixture
def cgroups(identity: Identity) -> Iterator[Cgroups]:
    with delegated(identity) as own:
        yield own


@pytest.fixture
def juggler(programs: Programs) -> Path:
    return programs.c(Path(__file__).parent / "programs" / "juggler.c")


@pytest.fixture
def records(programs: Programs) -> Path:
    return programs.c(Path(__file__).parents[1] / "e2e" / "programs" / "records.c")


@pytest.fixture
def image(stage: Stage) -> Iterator[Path]:
    """A place for a volume, outside `work`."""
    path = stage.root / "faults.img"
    yield path
    path.unlink(missing_ok=True)
