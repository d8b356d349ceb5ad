"""Self-checking programs kept in ../shared/cases beside the checkout. Without that folder, nothing is collected."""

from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.programs import Programs
from tests.support.runner import Runner

CASES = Path(__file__).parents[3] / "shared" / "cases"
INTERPRETERS = {".sh": "sh", ".py": "python3"}

PRESENT = sorted(case.name for case in CASES.glob("*") if case.suffix in (".c", *INTERPRETERS))

__test__ = bool(PRESENT)


def command_for(name: str, programs: Programs) -> list[str | Path]:
    source = CASES / name
    return [programs.c(source)] if source.suffix == ".c" else [INTERPRETERS[source.suffix], programs.copy(source)]


@pytest.mark.parametrize("patching", ["on", "off"])
@pytest.mark.parametrize("name", PRESENT)
@pytest.mark.also_under("kvm", "sanitised")
def test_passes_as_it_does_natively(
    name: str, patching: str, programs: Programs, native: Runner, sandbox: Sandbox
) -> None:
    command = command_for(name, programs)
    runner = sandbox() if patching == "on" else sandbox().with_environment(LITESHIELD_PATCHING="off")
    expected = native.run(*command).output
    assert runner.run(*command).output == expected
