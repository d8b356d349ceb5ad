"""Every sample, as JSON."""

import json
from dataclasses import asdict

from ..goals import AVERAGED_GROUPS, geometric_mean, judge
from ..platforms.liteshield import LiteShield
from ..rounds import Result
from ..targets import ratio
from . import Run


def as_json(run: Run) -> str:
    document = {
        "format": 1,
        "machine": run.machine,
        "rounds": run.rounds,
        "platforms": run.platforms,
        "rows": {result.row.name: _row(result) for result in run.results},
        "geometric_means": {
            group: {name: asdict(mean) for name in run.platforms if (mean := geometric_mean(run.results, group, name))}
            for group in AVERAGED_GROUPS
        },
        "goals": [asdict(goal) for goal in judge(run.results)],
    }
    return json.dumps(document, indent=2) + "\n"


def _row(result: Result) -> dict[str, object]:
    medians = result.medians
    targets = [{**asdict(target), "verdict": target.verdict(medians)} for target in result.row.targets]
    return {
        "group": result.group,
        "description": result.row.description,
        "unit": result.row.unit,
        "samples": result.values,
        "medians": medians,
        "cpu_seconds": {name: [sample.cpu_seconds for sample in samples] for name, samples in result.samples.items()},
        "ratios": {name: ratio(medians, name) for name in medians if name != LiteShield.name},
        "costs": {name: result.cost(name) for name in medians},
        "cpu_costs": {name: result.cpu_cost(name) for name in medians},
        "in_mean": result.row.in_mean,
        "failures": result.failures,
        "target": targets[0] if targets else None,
        "targets": targets,
    }
