"""What LiteShield drops, discards or kills, it counts and says."""

import fcntl
import json
import os
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox
from tests.support.kvm import with_kvm
from tests.support.runner import Result, Runner, wait_until

DENIALS = 120
# The first comes alone. Otherwise an audit could fill its backlog, and so hold the workload up, before any mark.
FLOOD = "exec 2>/dev/null; try() { true >/ro/$1; true >/marks/$1; }; (try 1); "
FLOOD += f"for name in $(seq 2 {DENIALS}); do try $name & done; wait"


@pytest.fixture(params=["userspace", "host", "kvm"])
def run(request: pytest.FixtureRequest, cli: Runner, native: Runner) -> Runner:
    assert native.shell("mkdir -p ro marks source/folder; printf old >source/folder/old").status == 0
    runner = cli.with_prefix("run", "--engine", request.param, "--report", "report")
    return with_kvm(runner) if request.param == "kvm" else runner


def report_in(work: Path) -> dict[str, Any]:
    return json.loads((work / "report").read_text())


def flood_past_a_paused_reader(run: Runner, work: Path, *flags: str, marks: int) -> tuple[str, list[dict[str, Any]]]:
    """Standard error is full from the start, and is read only once the workload has left `marks` marks."""
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    words = (*flags, "-v", "ro:/ro", "-v", "marks:/marks:rw", "--events", "events", "--", "sh", "-c", FLOOD)
    with open(reader, errors="replace") as errors, run.start(*words, stderr=writer) as running:
        os.close(writer)
        wait_until(lambda: len(os.listdir(work / "marks")) >= marks, "the workload has been denied")
        said = errors.read()
        assert running.finish().status == 0
    return said, [json.loads(line) for line in (work / "events").read_text().splitlines()]


def test_denials_that_are_dropped_are_counted_everywhere(run: Runner, cli: Runner, work: Path) -> None:
    said, events = flood_past_a_paused_reader(run, work, marks=DENIALS)
    named = sum(event["count"] for event in events if event["target"].startswith("/ro/"))
    dropped = sum(event["count"] for event in events if event["target"] == "(dropped events)")
    assert dropped > 0
    assert named + dropped == DENIALS
    assert f"dropped so far: {dropped}\n" in said
    assert report_in(work)["dropped_events"] == dropped
    assert "(dropped events)" in cli.run("profile", "merge", "base", "--events", "events", "-o", "merged").stderr


def test_an_audit_waits_for_the_reader_and_drops_nothing(run: Runner, work: Path) -> None:
    _, events = flood_past_a_paused_reader(run, work, "--audit", marks=1)
    assert sum(event["count"] for event in events if event["target"].startswith("/ro/")) == DENIALS
    assert report_in(work)["dropped_events"] == 0


@pytest.mark.parametrize("change", ["echo new >/w/new", "rm /w/folder/old", "cp /w/folder/old /w/folder/copy"])
def test_one_line_says_that_an_overlays_changes_were_discarded(run: Runner, work: Path, change: str) -> None:
    result = run.run("-v", "source:/w:overlay", "-v", "source:/untouched:overlay", "--", "sh", "-c", change)
    line = "liteshield: note: the changes to /w were discarded; to keep them, use `liteshield run --changes DIR`\n"
    assert result == Result(0, "", line)
    assert report_in(work)["discarded"] == ["/w"]


def test_a_run_that_loses_nothing_says_nothing(run: Runner, work: Path) -> None:
    script = "cat /w/folder/old; echo passing >/w/scratch; rm /w/scratch; sleep 100 & kill $!; true &"
    assert run.run("-v", "source:/w:overlay", "-v", "ro:/w/inner", "--", "sh", "-c", script) == Result(0, "old", "")
    report = report_in(work)
    assert (report["discarded"], report["killed"]) == ([], {"count": 0, "names": []})
    kept = run.run("-v", "source:/w:overlay", "--changes", "kept", "--", "touch", "/w/new")
    assert "discarded" not in kept.stderr


def test_one_line_counts_the_processes_that_were_killed(run: Runner, work: Path) -> None:
    script = 'cp /bin/sleep "/tmp/$1"; sleep 100 & a=$!; "/tmp/$1" 100 & b=$!; '
    script += (
        "for p in $a $b; do until grep -q libc /proc/$p/maps && ! grep -qx sh /proc/$p/comm; do :; done; done; exit 3"
    )
    result = run.run("--", "sh", "-c", script, "sh", "odd\x1b")
    names = [] if "host" in run.prefix else ["sleep", "odd\x1b"]
    line = "liteshield: note: killed 2 processes that were still running when the command ended"
    assert result == Result(3, "", line + (": sleep, odd\\x1b\n" if names else "\n"))
    assert report_in(work)["killed"] == {"count": 2, "names": names}


@pytest.mark.also_under("host-proxy", "kvm")
@pytest.mark.always_under("host-proxy", "kvm")
def test_a_child_whose_input_ends_with_the_command_finishes_or_is_named(sandbox: Sandbox) -> None:
    result = sandbox().run("bash", "-c", "exec > >(cat); echo whole")
    assert result == Result(0, "whole\n", "") or "killed 1 process" in result.stderr
