"""The rules: which cases count, which failures are excused, and what fails a run."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from tests.cpython.execution import Outcome, PartResult

KNOWN_FAILURES = Path(__file__).with_name("known_failures.toml")
REQUIRED_PERCENT = 98


def load_reasons(path: Path = KNOWN_FAILURES) -> dict[str, str]:
    """Each pattern of case names, and why those cases fail."""
    entries = tomllib.loads(path.read_text()).get("failure", [])
    for entry in entries:
        if entry.keys() != {"reason", "cases"} or not entry["reason"] or not isinstance(entry["cases"], list):
            raise ValueError(f"each [[failure]] has a reason and a list of cases, unlike {entry}")
    return {pattern: entry["reason"] for entry in entries for pattern in entry["cases"]}


@dataclass(frozen=True)
class Failure:
    case: str
    outcome: Outcome
    reason: str | None


@dataclass
class Tally:
    """Of the cases that pass natively. Any other outcome than a pass in the sandbox is a failure, a skip too."""

    passes: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    incidents: list[str] = field(default_factory=list)
    broken_fixtures: list[str] = field(default_factory=list)
    """Imports and shared set-up that fail natively. Their cases are missing from the figure."""

    @property
    def total(self) -> int:
        return len(self.passes) + len(self.failures)

    def add(self, native: PartResult, sandboxed: PartResult, reasons: Mapping[str, str]) -> None:
        self.incidents += [f"natively, {incident}" for incident in native.incidents] + sandboxed.incidents
        self.broken_fixtures += [name for name, outcome in native.fixtures.items() if outcome.status == "failed"]
        for case, expected in native.cases.items():
            if expected.status != "passed":
                continue
            outcome = sandboxed.outcome_of(case)
            if outcome.status == "passed":
                self.passes.append(case)
            else:
                reason = next((text for pattern, text in reasons.items() if fnmatchcase(case, pattern)), None)
                self.failures.append(Failure(case, outcome, reason))


def overall(tallies: Sequence[Tally]) -> Tally:
    return Tally(
        [case for tally in tallies for case in tally.passes],
        [failure for tally in tallies for failure in tally.failures],
        [incident for tally in tallies for incident in tally.incidents],
        [fixture for tally in tallies for fixture in tally.broken_fixtures],
    )


def outdated(tally: Tally, reasons: Mapping[str, str]) -> list[str]:
    """The patterns whose cases ran and all passed."""
    return [
        pattern
        for pattern in reasons
        if any(fnmatchcase(case, pattern) for case in tally.passes)
        and not any(fnmatchcase(failure.case, pattern) for failure in tally.failures)
    ]


def objections(tallies: Mapping[str, Tally], *, whole: bool) -> list[str]:
    """Why the run fails. The required share applies only to the `whole` suite."""
    tally = overall(list(tallies.values()))
    found = []
    if not tally.total:
        found.append(f"no case passed natively in {', '.join(tallies)}")
    if tally.incidents:
        found.append(f"hangs and crashes: {len(tally.incidents)}")
    if unlisted := sum(failure.reason is None for failure in tally.failures):
        found.append(f"failures that {KNOWN_FAILURES.name} does not list: {unlisted}")
    if whole and len(tally.passes) * 100 < tally.total * REQUIRED_PERCENT:
        found.append(f"fewer than {REQUIRED_PERCENT}% pass")
    return found
