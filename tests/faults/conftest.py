from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from tests.faults.killer import Killer, preloaded
from tests.faults.store import Store
from tests.support.cgroups import Cgroups, delegated
from tests.support.identity import Identity
from tests.support.namespaces import without_namespaces
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.stage import Stage
from tests.support.web import serving_tls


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
def has_namespaces() -> bool:
    return True


@pytest.fixture
def killer(
    native: Runner, programs: Programs, copied_command: Path, cgroups: Cgroups, has_namespaces: bool
) -> Iterator[Killer]:
    """Its named sandboxes are in `runtime`, and it must leave no temporary file."""
    temporary, runtime = native.directory / "temporary", native.directory / "runtime"
    assert native.run("mkdir", temporary, runtime).output == ""
    program = native.with_prefix("/usr/bin/python3", programs.copy(Path(__file__).parent / "programs" / "preloaded.py"))
    program = program.with_environment(
        PYTHONPATH=str(copied_command.parent), TMPDIR=str(temporary), XDG_RUNTIME_DIR=str(runtime)
    )
    with preloaded(program if has_namespaces else without_namespaces(program, programs), cgroups) as own:
        yield own
    assert list(temporary.iterdir()) == []


@pytest.fixture
def store(work: Path) -> Iterator[Any]:
    with serving_tls(work, Store) as server:
        yield server


@pytest.fixture
def image(stage: Stage) -> Iterator[Path]:
    """A place for a volume, outside `work`."""
    path = stage.root / "faults.img"
    yield path
    path.unlink(missing_ok=True)
