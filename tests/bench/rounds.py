"""Runs rows in interleaved rounds, so that a change in the machine's speed hits every column."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from .errors import BenchError
from .platforms import Platform
from .platforms.liteshield import LiteShield
from .platforms.native import Native
from .rows import Row
from .workloads import Sample
from .workspace import Workspace


@dataclass
class Result:
    """One row's outcome by platform name. A platform has either samples or a failure."""

    group: str
    row: Row
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, list[float]]:
        return {name: [sample.value for sample in samples] for name, samples in self.samples.items()}

    @property
    def medians(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.values.items()}

    @property
    def cpu_medians(self) -> dict[str, float]:
        seconds = {
            name: [sample.cpu_seconds for sample in samples if sample.cpu_seconds is not None]
            for name, samples in self.samples.items()
        }
        return {name: statistics.median(values) for name, values in seconds.items() if values}

    def cost(self, platform: str = LiteShield.name, baseline: str = Native.name) -> float | None:
        """How many times as long the same work takes on `platform`, if both were measured."""
        medians = self.medians
        over, under = (baseline, platform) if self.row.is_rate else (platform, baseline)
        return medians[over] / medians[under] if over in medians and medians.get(under) else None

    def cpu_cost(self, platform: str = LiteShield.name) -> float | None:
        """How many times as much CPU time the same work takes as natively, if both were measured."""
        medians = self.cpu_medians
        return medians[platform] / medians[Native.name] if platform in medians and medians.get(Native.name) else None

    def fail(self, platform: str, cause: str) -> None:
        # A median of only the rounds that worked would flatter the platform.
        self.samples.pop(platform, None)
        self.failures[platform] = cause

    def compare_outputs(self) -> None:
        if Native.name not in self.samples:
            return
        expected = self.samples[Native.name][0].fingerprint
        for platform, samples in list(self.samples.items()):
            if (observed := samples[-1].fingerprint) != expected:
                self.fail(platform, f"the output is {observed}, and natively {expected}")


def run_rounds(
    groups: Mapping[str, Sequence[Row]],
    platforms: Sequence[Platform],
    workspace: Workspace,
    rounds: int,
    announce: Callable[[str], None],
) -> list[Result]:
    results = {group: [Result(group, row) for row in rows] for group, rows in groups.items()}
    for number in range(rounds):
        for group, members in results.items():
            announce(f"round {number + 1} of {rounds}: {group}")
            for result in members:
                wanted = [platform for platform in platforms if platform.name in result.row.platforms]
                if number == 0 and result.row.warms_up:
                    _take_sample(Result(group, result.row), wanted[0], workspace)
                first = number % len(wanted)  # The platforms take turns to go first.
                for platform in [*wanted[first:], *wanted[:first]]:
                    _take_sample(result, platform, workspace)
                result.compare_outputs()
    return [result for members in results.values() for result in members]


def _take_sample(result: Result, platform: Platform, workspace: Workspace) -> None:
    if platform.name in result.failures:
        return
    try:
        sample = result.row.workload(platform, workspace)
    except BenchError as error:
        result.fail(platform.name, str(error))
    else:
        result.samples.setdefault(platform.name, []).append(sample)
