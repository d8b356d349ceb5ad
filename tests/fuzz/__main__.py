"""`make fuzz`: runs each target at length, and prints its executions and line coverage."""

import argparse
import math
import sys
from pathlib import Path

from tests.fuzz.catalogue import ROOT, TARGETS, Target
from tests.fuzz.ledger import read_effort, write_effort
from tests.fuzz.running import BUILD, Effort, FindingError, build, fuzz, line_coverage, plant_seeds

# An interrupted run loses at most this much of its count.
_SLICE_SECONDS = 300


def _fuzz_for(target: Target, folder: Path, seconds: float, resumes: bool) -> Effort:
    effort = read_effort(target, folder) if resumes or not seconds else Effort()
    while effort.cpu_seconds < seconds:  # libFuzzer counts the time on the clock.
        left = min(math.ceil(seconds - effort.cpu_seconds), _SLICE_SECONDS)
        try:
            effort += fuzz(target, folder, f"-max_total_time={left}")
        except FindingError:
            write_effort(target, folder, Effort())
            raise
        write_effort(target, folder, effort)
    return effort


def _run(target: Target, seconds: float, resumes: bool, lists_files: bool) -> None:
    folder = BUILD / "runs" / target.name
    build(target)
    plant_seeds(target, folder)
    effort = _fuzz_for(target, folder, seconds, resumes)
    lines = line_coverage(target, folder)
    covered, count = map(sum, zip(*lines.values(), strict=True))
    print(
        f"{target.name}: {effort.executions:,} executions in {effort.cpu_seconds:.0f} s of CPU, "
        f"{covered:,} of {count:,} lines ({covered / count:.1%})",
        flush=True,
    )
    for source, (covered, count) in lines.items() if lists_files else ():
        print(f"  {covered:4} of {count:4}  {source.relative_to(ROOT)}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="make fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=float, default=1200, help="CPU time for each; 0 only measures the corpus")
    parser.add_argument("--resume", action="store_true", help="count the time that each has had since its last finding")
    parser.add_argument("--files", action="store_true", help="print each source's coverage")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.targets if name not in TARGETS]:
        parser.error(f"there is no target {unknown[0]}")
    status = 0
    for name in arguments.targets or TARGETS:
        try:
            _run(TARGETS[name], arguments.seconds, arguments.resume, arguments.files)
        except FindingError as finding:
            print(finding, file=sys.stderr)
            status = 1
    return status


sys.exit(main())
