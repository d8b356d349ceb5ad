"""Judges a run. A goal is met only if all its rows were measured, and missed as soon as one of them misses."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .platforms.gvisor import GVisor
from .platforms.liteshield import LiteShield
from .platforms.native import Native
from .rounds import Result
from .rows import GROUPS, LARGE_FOLDERS, SCALES

MEAN_BOUNDS = {
    "syscalls": 1.5,
    "programs": 1.5,
    "files": 1.2,
    "files-overlay": 0.85,
    "builds": 1.5,
    "builds-overlay": 1.5,
    "servers": 1.5,
    "one-cpu": 1.3,
    "eight-sandboxes": 1.3,
}
AVERAGED_GROUPS = tuple(MEAN_BOUNDS)
# Means over several groups, each with its bound. The first is the README's headline.
HEADLINES = {
    "programs and jobs on a host mount": (("programs", "files", "builds"), 1.15),
    "jobs on an overlay": (("files-overlay", "builds-overlay"), 1.0),
}
# So that no sandbox reaches its time by spinning on another CPU.
CPU_MEAN_BOUNDS = {group: MEAN_BOUNDS[group] * 1.15 for group in ("files", "files-overlay")}
ROW_BOUNDS = {"programs": 2.5, "files": 1.5, "one-cpu": 2, "eight-sandboxes": 2}
# Ten times the load also fills the processor's caches, natively too.
FLAT_BOUND = 1.25


@dataclass(frozen=True)
class Goal:
    text: str
    measured: str
    verdict: str
    """met, missed or not measured"""


@dataclass(frozen=True)
class Mean:
    cost: float
    rows: int


def _groups_in(name: str) -> tuple[str, ...]:
    return HEADLINES[name][0] if name in HEADLINES else (name,)


def rows_in_mean(name: str) -> int:
    return sum(row.in_mean for group in _groups_in(name) for row in GROUPS[group])


def geometric_mean(results: Sequence[Result], group: str, platform: str, *, of_cpu: bool = False) -> Mean | None:
    """`group` may also be a headline."""
    members = [result for result in results if result.group in _groups_in(group) and result.row.in_mean]
    costs = [cost for result in members if (cost := result.cpu_cost(platform) if of_cpu else result.cost(platform))]
    return Mean(statistics.geometric_mean(costs), len(costs)) if costs else None


def judge(results: Sequence[Result]) -> list[Goal]:
    return [*_means(results), *_bounds(results), *_row_targets(results), *_flatness(results)]


def _verdict(*, missed: bool, complete: bool) -> str:
    return "missed" if missed else "met" if complete else "not measured"


def _means(results: Sequence[Result]) -> Iterator[Goal]:
    headline_bounds = {name: bound for name, (_, bound) in HEADLINES.items()}
    for bounds, of_cpu in ((headline_bounds | MEAN_BOUNDS, False), (CPU_MEAN_BOUNDS, True)):
        for group, bound in bounds.items():
            if mean := geometric_mean(results, group, LiteShield.name, of_cpu=of_cpu):
                total = rows_in_mean(group)
                complete = mean.rows == total
                yield Goal(
                    f"{group}: geometric mean{' of CPU time' * of_cpu} at most {bound:.3g}x native",
                    f"{mean.cost:.2f}x" + ("" if complete else f" over {mean.rows} of {total} rows"),
                    _verdict(missed=complete and mean.cost > bound, complete=complete),
                )


def _bounds(results: Sequence[Result]) -> Iterator[Goal]:
    for group, bound in ROW_BOUNDS.items():
        if members := [result for result in results if result.group == group]:
            text = f"{group}: each row at most {bound:g}x native"
            yield _every_row(text, members, len(GROUPS[group]), Native.name, lambda cost, bound=bound: cost <= bound)
    rivalled = [result for result in results if result.group in GROUPS and GVisor.name in result.row.platforms]
    total = sum(GVisor.name in row.platforms for rows in GROUPS.values() for row in rows)
    if rivalled:
        yield _every_row("each row faster than gVisor", rivalled, total, GVisor.name, lambda cost: cost < 1)


def _every_row(text: str, results: Sequence[Result], total: int, baseline: str, holds: Callable[..., bool]) -> Goal:
    costs = {result.row.name: cost for result in results if (cost := result.cost(baseline=baseline)) is not None}
    ranked = sorted(costs, key=costs.__getitem__, reverse=True)
    misses = [name for name in ranked if not holds(costs[name])]
    failed = [f"{result.row.name} failed" for result in results if LiteShield.name in result.failures]
    words = [*failed, *(f"{name} {costs[name]:.2f}x" for name in misses or ranked[:1])]
    if len(costs) < total:
        words.append(f"{len(costs)} of {total} rows measured")
    return Goal(text, ", ".join(words), _verdict(missed=bool(misses or failed), complete=len(costs) == total))


def _row_targets(results: Sequence[Result]) -> Iterator[Goal]:
    for result in results:
        for target in result.row.targets:
            unit = f"x {target.baseline}" if target.baseline else f" {result.row.unit}"
            observed = target.observe(result.medians)
            yield Goal(
                f"{result.row.name}: {target.relation} {target.bound:g}{unit}",
                "-" if observed is None else f"{observed:.2f}{unit}",
                target.verdict(result.medians),
            )


def _flatness(results: Sequence[Result]) -> Iterator[Goal]:
    medians = {result.row.name: result.medians for result in results}
    failed = {result.row.name for result in results if LiteShield.name in result.failures}
    for few, many in (*SCALES, *LARGE_FOLDERS):
        if few.name in medians and many.name in medians:
            before, after = medians[few.name], medians[many.name]
            growth = {name: after[name] / before[name] for name in before.keys() & after.keys()}
            missed = growth.get(LiteShield.name, 0) > FLAT_BOUND or many.name in failed
            yield Goal(
                f"{many.name}: at most {FLAT_BOUND:g}x {few.name}",
                ", ".join(f"{name} {growth[name]:.2f}x" for name in (LiteShield.name, Native.name) if name in growth),
                _verdict(missed=missed, complete=LiteShield.name in growth),
            )
