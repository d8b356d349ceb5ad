"""Presents results, as tables and as JSON."""

import os
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .platforms.gvisor import GVisor
from .platforms.liteshield import LiteShield
from .rounds import Result
from .targets import ratio

VERDICT_STYLES = {"met": "green", "missed": "bold red", "not measured": "yellow"}

WITHOUT_GVISOR = (
    "left out. Install or unpack the runsc package of Debian 13 or later, and pass --gvisor PATH. "
    "Debian 12's predates the systrap platform and would make gVisor look slower than it is."
)


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else "unknown processor"
    return f"{processor}, {len(os.sched_getaffinity(0))} CPUs, Linux {os.uname().release}"


def print_report(console: Console, results: Sequence[Result], platforms: Mapping[str, str], rounds: int) -> None:
    """`platforms` maps each column's name to its description."""
    console.print(_setup_table(platforms, rounds))
    console.print(_figures_table(results, list(platforms)))
    if any(result.row.target for result in results):
        console.print(_targets_table(results))


def as_json(results: Sequence[Result], platforms: Mapping[str, str], rounds: int) -> dict[str, object]:
    return {
        "machine": describe_machine(),
        "rounds": rounds,
        "platforms": platforms,
        "rows": {result.row.name: _row_as_json(result) for result in results},
    }


def _row_as_json(result: Result) -> dict[str, object]:
    target, medians = result.row.target, result.medians
    return {
        "unit": result.row.unit,
        "samples": result.samples,
        "medians": medians,
        "ratios": {name: ratio(medians, name) for name in medians if name != LiteShield.name},
        "failures": result.failures,
        "target": {**asdict(target), "verdict": target.verdict(medians)} if target else None,
    }


def _setup_table(platforms: Mapping[str, str], rounds: int) -> Table:
    lines = {"machine": describe_machine(), **platforms}
    lines.setdefault(GVisor.name, WITHOUT_GVISOR)
    lines["figures"] = (
        f"medians of {rounds} interleaved rounds, ± half the range. Ratios are LiteShield's figure "
        "over the other's. Higher is better for req/s, lower for the rest."
    )
    table = Table.grid(padding=(0, 2))
    for name, text in lines.items():
        table.add_row(Text(name, "bold"), Text(text))
    return table


def _figures_table(results: Sequence[Result], columns: Sequence[str]) -> Table:
    baselines = [name for name in columns if name != LiteShield.name]
    table = Table("row", "unit", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in [*columns, *(f"vs {name}" for name in baselines)]:
        table.add_column(heading, justify="right", overflow="fold")
    for result in results:
        figures = [_figure(result.samples.get(name)) for name in columns]
        ratios = [_ratio(ratio(result.medians, name)) for name in baselines]
        table.add_row(result.row.name, result.row.unit, *figures, *ratios)
    return table


def _targets_table(results: Sequence[Result]) -> Table:
    table = Table("row", "target", "measured", "verdict", box=box.SIMPLE_HEAD, pad_edge=False)
    for result in results:
        if target := result.row.target:
            unit = f"x {target.baseline}" if target.baseline else f" {result.row.unit}"
            observed = target.observe(result.medians)
            verdict = target.verdict(result.medians)
            table.add_row(
                result.row.name,
                f"{target.relation} {target.bound:g}{unit}",
                "-" if observed is None else f"{_number(observed)}{unit}",
                Text(verdict, VERDICT_STYLES[verdict]),
            )
    return table


def _figure(samples: Sequence[float] | None) -> Text:
    if not samples:
        return Text("failed", "bold red")
    median = statistics.median(samples)
    half_range = (max(samples) - min(samples)) / 2
    spread = f"{half_range / median:.0%}" if median else _number(half_range)
    return Text.assemble(_number(median), (f" ±{spread}".ljust(5), "dim"))


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{_number(value)}x"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
