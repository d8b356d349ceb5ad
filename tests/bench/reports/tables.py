"""The cells that the terminal and the Markdown report share."""

import statistics

from ..goals import AVERAGED_GROUPS, HEADLINES, Mean, geometric_mean, rows_in_mean
from ..platforms.gvisor import GVisor
from ..platforms.liteshield import LiteShield
from ..platforms.native import Native
from ..rounds import Result
from . import Run

TIMES = "\N{MULTIPLICATION SIGN}"
_SECONDS = {"ms": 1e-3, "µs": 1e-6, "ns": 1e-9}

WITHOUT_GVISOR = (
    "left out. Install or unpack the runsc package of Debian 13 or later, and pass --gvisor PATH. "
    "Debian 12's predates the systrap platform and would make gVisor look slower than it is."
)


def setup_lines(run: Run) -> dict[str, str]:
    lines = {"machine": run.machine, **run.platforms}
    lines.setdefault(GVisor.name, WITHOUT_GVISOR)
    lines["figures"] = (
        f"medians of {run.rounds} interleaved rounds, ± half the range. A cost is the time for the same work, relative "
        "to native. Only the start-up rows include a sandbox's start."
    )
    lines["CPU"] = (
        "the whole machine's, without the clients', for each operation, run, request, packet or gigabit, "
        "in the order of the columns. It means nothing on a busy machine. In the groups `files`, `builds` and "
        "`large-folders`, and their overlays, it is that of the sandbox's own processes."
    )
    return lines


def headline_table(run: Run) -> list[list[str]]:
    table = [["geometric mean", f"{LiteShield.name} cost", f"{GVisor.name} cost", "CPU cost"]]
    for name in HEADLINES:
        means = [geometric_mean(run.results, name, platform) for platform in (LiteShield.name, GVisor.name)]
        means.append(geometric_mean(run.results, name, LiteShield.name, of_cpu=True))
        table.append([name, *(_mean(mean, rows_in_mean(name)) for mean in means)])
    return table


def group_table(run: Run, group: str, *, described: bool) -> list[list[str]]:
    """The headings, a line for each row, and perhaps the mean."""
    results = run.groups[group]
    columns = [name for name in run.platforms if any(name in result.row.platforms for result in results)]
    sandboxes = [name for name in (LiteShield.name, GVisor.name) if name in columns]
    table = [[group, *columns, "CPU", *(f"{name} cost" for name in sandboxes), "CPU cost"]]
    for result in results:
        cpu = result.cpu_medians
        table.append(
            [
                (result.row.description if described else result.row.name)
                + " (not in the mean)" * (not result.row.in_mean),
                *(_figure(result, name) for name in columns),
                _durations([cpu.get(name) for name in columns]),
                *(_cost(result.cost(name, Native.name)) for name in sandboxes),
                _cost(result.cpu_cost()),
            ]
        )
    if group in AVERAGED_GROUPS:
        means = [geometric_mean(results, group, name) for name in sandboxes]
        means.append(geometric_mean(results, group, LiteShield.name, of_cpu=True))
        cells = [_mean(mean, sum(result.row.in_mean for result in results)) for mean in means]
        table.append(["geometric mean", *[""] * (len(columns) + 1), *cells])
    return table


def _mean(mean: Mean | None, rows: int) -> str:
    if not mean:
        return "-"
    return _cost(mean.cost) + ("" if mean.rows == rows else f" ({mean.rows} rows)")


def _figure(result: Result, platform: str) -> str:
    if platform not in result.row.platforms:
        return "-"
    values = result.values.get(platform)
    if not values:
        return "failed"
    median, unit = statistics.median(values), result.row.unit
    text = _durations([median * _SECONDS[unit]]) if unit in _SECONDS else f"{_number(median)} {unit}"
    return f"{text} ±{(max(values) - min(values)) / 2 / median:.0%}" if median and len(values) > 1 else text


def _durations(seconds: list[float | None]) -> str:
    """In the one unit that suits the shortest."""
    if all(value is None for value in seconds):
        return "-"
    shortest = min(filter(None, seconds), default=0)
    unit = next((unit for unit, size in _SECONDS.items() if shortest >= size), "ns")
    return " / ".join("-" if value is None else _number(value / _SECONDS[unit]) for value in seconds) + f" {unit}"


def _cost(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}{TIMES}" if value < 10 else f"{value:,.0f}{TIMES}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
