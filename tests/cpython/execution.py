"""Runs one part to its end. A hang or a crash costs only the case that it happens in."""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tests.support.runner import Runner

# A part that keeps hanging has made its point, and each time costs the whole of `stall_seconds`.
MOST_STARTS = 8
_POLL_SECONDS = 0.25


class Outcome(NamedTuple):
    status: str
    """passed, failed, skipped, hung, crashed or not run"""
    detail: str = ""


@dataclass
class PartResult:
    cases: dict[str, Outcome] = field(default_factory=dict)
    fixtures: dict[str, Outcome] = field(default_factory=dict)
    """Imports and shared set-up that failed or skipped, by names such as `setUpClass (test.test_os.FileTests)`."""
    incidents: list[str] = field(default_factory=list)
    """Every hang and crash, also those between cases."""

    def outcome_of(self, case: str) -> Outcome:
        if case in self.cases:
            return self.cases[case]
        for name, outcome in self.fixtures.items():
            if f"test.{case}".startswith(name.partition("(")[2].removesuffix(")") + "."):
                return Outcome(outcome.status, f"{name}: {outcome.detail}")
        return Outcome("not run")


@dataclass(frozen=True)
class Execution:
    runner: Runner
    logs: Path
    stall_seconds: float
    patterns: Sequence[str] = ()
    cancelled: threading.Event = field(default_factory=threading.Event)

    def run(self, part: str) -> PartResult:
        directory = Path(tempfile.mkdtemp(prefix="", dir=self.runner.directory))
        journal = directory / "journal"
        journal.touch()
        parent = self.runner.directory.stat()
        for path in (directory, journal):
            os.chown(path, parent.st_uid, parent.st_gid)
        directory.chmod(0o755)
        self.logs.mkdir(parents=True, exist_ok=True)
        log = self.logs / f"{part}.log"
        log.write_text("")

        result = PartResult()
        for _ in range(MOST_STARTS):
            offset = journal.stat().st_size
            status = self._attend(part, journal, log)
            entries = [json.loads(line) for line in journal.read_bytes()[offset:].split(b"\n")[:-1]]
            if not self._absorb(result, part, entries, status):
                break
        with log.open("a") as file:
            for name, outcome in (result.fixtures | result.cases).items():
                if outcome.status != "passed":
                    file.write(f"\n=== {name}: {outcome.status}\n{outcome.detail}\n")
        return result

    def _attend(self, part: str, journal: Path, log: Path) -> int | None:
        """The driver's exit status, or None if its journal stood still for too long."""
        command = (journal.parent, f"test.{part}", *self.patterns)
        with (
            log.open("ab") as output,
            self.runner.start(*command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as running,
        ):
            size, moved = -1, time.monotonic()
            while running.process.poll() is None:
                if self.cancelled.wait(_POLL_SECONDS):
                    raise InterruptedError
                if (latest := journal.stat().st_size) != size:
                    size, moved = latest, time.monotonic()
                elif self._has_stalled(journal, time.monotonic() - moved):
                    return None
            return running.process.returncode

    def _has_stalled(self, journal: Path, seconds: float) -> bool:
        return seconds > self.stall_seconds

    def _absorb(self, result: PartResult, part: str, entries: list[dict[str, Any]], status: int | None) -> bool:
        """Adds one start's entries to `result`, and tells whether another start would get further."""
        running = None
        for entry in entries:
            running = entry.get("start")
            for key, outcomes in (("case", result.cases), ("fixture", result.fixtures)):
                if key in entry:
                    outcomes[entry[key]] = Outcome(entry["status"], entry["detail"])
        finished = any("finished" in entry for entry in entries)
        if finished and status == 0:
            return False
        if status is None:
            outcome = Outcome("hung", f"no progress for {self.stall_seconds:g} s")
        else:
            outcome = Outcome("crashed", f"exit status {status}")
        if running:
            result.cases[running] = outcome
        place = running or f"{part}, {'on exit' if finished else 'outside any case'},"
        result.incidents.append(f"{place} {outcome.status}: {outcome.detail}")
        return not finished and any("start" in entry for entry in entries)
