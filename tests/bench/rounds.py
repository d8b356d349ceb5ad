"""Runs rows in interleaved rounds, so that a change in the machine's speed hits every column."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .errors import BenchError
from .platforms import Platform
from .rows import Row
from .workspace import Workspace


@dataclass
class Result:
    """One row's outcome by platform name. A platform has either samples or a failure."""

    row: Row
    samples: dict[str, list[float]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def medians(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.samples.items()}


def run_rounds(
    rows: Sequence[Row],
    platforms: Sequence[Platform],
    workspace: Workspace,
    rounds: int,
    announce: Callable[[str], None],
) -> list[Result]:
    results = [Result(row) for row in rows]
    for number in range(rounds):
        announce(f"round {number + 1} of {rounds}")
        first = number % len(platforms)  # The platforms take turns to go first.
        for result in results:
            for platform in [*platforms[first:], *platforms[:first]]:
                _take_sample(result, platform, workspace)
    return results


def _take_sample(result: Result, platform: Platform, workspace: Workspace) -> None:
    if platform.name in result.failures:
        return
    try:
        sample = result.row.workload(platform, workspace)
    except BenchError as error:
        # A median of only the rounds that worked would flatter the platform.
        result.samples.pop(platform.name, None)
        result.failures[platform.name] = str(error)
    else:
        result.samples.setdefault(platform.name, []).append(sample)
