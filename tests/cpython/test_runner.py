"""The comparison notices what it must: it is run here on a small module with a known outcome for each case."""

import os
import threading
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.cpython.comparison import Tally, load_reasons, objections, outdated
from tests.cpython.execution import Execution, Outcome, PartResult
from tests.cpython.modules import PYTHON
from tests.cpython.report import report_lines
from tests.cpython.sides import DRIVER, PROGRAMS
from tests.cpython.store import Store
from tests.support.identity import Identity
from tests.support.runner import Runner

PASSED = Outcome("passed")


@dataclass(frozen=True)
class ImpatientExecution(Execution):
    """Gives up on the case that sleeps, and on no other, however slow the machine is."""

    has_given_up: threading.Event = field(default_factory=threading.Event)

    def _has_stalled(self, journal: Path, seconds: float) -> bool:
        # The journal still ends so while the next driver starts.
        stalled = not self.has_given_up.is_set() and journal.read_text().endswith('test_2_hangs"}\n')
        if stalled:
            self.has_given_up.set()
        return stalled


def test_a_hang_or_a_crash_costs_only_its_own_case(tmp_path: Path) -> None:
    (tmp_path / "test").mkdir()
    for name, text in {"__init__": "", "support": "", "sample": (PROGRAMS / "sample.py").read_text()}.items():
        (tmp_path / "test" / f"{name}.py").write_text(text)
    caller = Identity("caller", os.geteuid(), os.getegid())
    runner = Runner(caller, tmp_path, {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path)}, (PYTHON, DRIVER))

    result = ImpatientExecution(runner, tmp_path / "logs", 1).run("sample")

    assert [outcome.status for outcome in result.cases.values()] == ["crashed", "hung", "skipped", "failed", "passed"]
    assert [incident.split()[1] for incident in result.incidents] == ["crashed:", "hung:"]
    assert "no fixture" in result.outcome_of("sample.Unprepared.test_never_runs").detail


def test_a_result_is_kept_until_what_it_depends_on_changes(tmp_path: Path) -> None:
    result = PartResult({"case": Outcome("failed", "a traceback")}, {"import (test.m)": Outcome("skipped", "why")})
    Store(tmp_path, "one build").save("m", result)

    assert Store(tmp_path, "one build").load("m") == result
    assert Store(tmp_path, "another build").load("m") is None


def test_a_part_that_hung_is_run_again(tmp_path: Path) -> None:
    store = Store(tmp_path, "one build")
    store.save("m", PartResult({"case": Outcome("hung")}, incidents=["case hung"]))
    assert store.load("m") is None


def tally_of(sandboxed: PartResult, cases: int, reasons: dict[str, str]) -> Tally:
    tally = Tally()
    native = {f"case{number}": PASSED for number in range(cases)} | {"native skip": Outcome("skipped")}
    tally.add(PartResult(native), sandboxed, reasons)
    return tally


@pytest.mark.parametrize("first", [{}, {"case0": Outcome("skipped")}, {"case0": Outcome("failed")}])
def test_whatever_does_not_pass_needs_a_reason_and_still_counts(first: dict[str, Outcome]) -> None:
    sandboxed = PartResult(first | {f"case{number}": PASSED for number in range(1, 50)})
    reasons = {"case0": "a reason", "case1": "another"}

    assert "does not list: 1" in objections({"m": tally_of(sandboxed, 50, {})}, whole=True)[0]
    assert objections({"m": tally_of(sandboxed, 50, reasons)}, whole=True) == []
    assert objections({"m": tally_of(sandboxed, 49, reasons)}, whole=True) == ["fewer than 98% pass"]
    assert outdated(tally_of(sandboxed, 50, reasons), reasons) == ["case1"]


def test_no_reason_excuses_a_hang() -> None:
    sandboxed = PartResult({"case0": Outcome("hung")}, incidents=["case0 hung"])
    assert objections({"m": tally_of(sandboxed, 1, {"*": "a reason"})}, whole=False) == ["hangs and crashes: 1"]


def test_the_report_names_what_could_not_be_set_up_natively() -> None:
    tally = Tally()
    fixtures = {"import (test.broken)": Outcome("failed"), "import (test.foreign)": Outcome("skipped")}
    tally.add(PartResult({"case": PASSED}, fixtures), PartResult({"case": PASSED}), {})
    assert [line for line in report_lines({"m": tally}, {}) if "import" in line] == ["  import (test.broken)"]


def test_a_run_of_nothing_fails() -> None:
    assert objections({"m": tally_of(PartResult(), 0, {})}, whole=False) == ["no case passed natively in m"]


def test_each_known_failure_names_cases_of_one_module() -> None:
    assert [pattern for pattern in load_reasons() if not pattern.partition(".")[0].isidentifier()] == []
