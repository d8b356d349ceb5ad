"""The arithmetic between samples and verdicts, on made-up samples. Nothing here is timed."""

import json
from xml.etree import ElementTree

import pytest

from tests.bench.goals import geometric_mean, judge
from tests.bench.reports import Run
from tests.bench.reports.chart import as_svg
from tests.bench.reports.document import as_json
from tests.bench.reports.markdown import as_markdown
from tests.bench.rounds import Result
from tests.bench.rows import GROUPS
from tests.bench.workloads import Sample

COSTS = {"native": 1, "LiteShield": 1.25, "gVisor": 4, "bubblewrap": 1, "slirp4netns": 20}


@pytest.fixture
def results() -> dict[str, Result]:
    return {
        row.name: Result(
            group, row, {name: [Sample(COSTS[name] ** (-1 if row.is_rate else 1), 0.5)] for name in row.platforms}
        )
        for group, rows in GROUPS.items()
        for row in rows
    }


def verdicts(results: dict[str, Result], text: str) -> list[str]:
    return [goal.verdict for goal in judge(list(results.values())) if text in goal.text]


def test_a_lower_rate_is_a_higher_cost(results: dict[str, Result]) -> None:
    mean = geometric_mean(list(results.values()), "servers", "gVisor")
    assert mean
    assert mean.cost == pytest.approx(4)
    assert verdicts(results, "servers: geometric mean") + verdicts(results, "each row") == ["met"] * 6


def test_work_on_files_has_tighter_bounds_also_for_cpu_time(results: dict[str, Result]) -> None:
    assert verdicts(results, "files: geometric") + verdicts(results, "files-overlay:") == [
        *("missed", "met"),
        *("missed", "missed"),
    ]
    for row in GROUPS["files"]:
        results[row.name].samples["LiteShield"] = [Sample(1.1, cpu_seconds=1)]
    assert verdicts(results, "files: geometric") == ["met", "missed"]


def test_rows_that_wait_for_the_disk_or_sit_in_fio_leave_the_mean(results: dict[str, Result]) -> None:
    for name in ("sqlite", "fio-seq-buffered", "fio-rand-direct"):
        results[name].samples["LiteShield"] = [Sample(0.01)]
    mean = geometric_mean(list(results.values()), "programs", "LiteShield")
    assert mean
    assert mean.cost == pytest.approx(1.25)
    assert verdicts(results, "programs: geometric") == ["met"]


def test_the_headline_is_the_mean_of_three_groups(results: dict[str, Result]) -> None:
    for row in GROUPS["builds"]:
        results[row.name].samples["LiteShield"] = [Sample(0.5)]
    mean = geometric_mean(list(results.values()), "programs and jobs on a host mount", "LiteShield")
    assert mean
    assert mean.rows == 20
    assert mean.cost == pytest.approx(1.25**0.8 * 0.5**0.2)
    assert verdicts(results, "on a host mount: geometric") == ["met"]


def test_a_large_folder_that_never_fills_is_not_flat(results: dict[str, Result]) -> None:
    results["create-ext2-200000"].fail("LiteShield", "never printed 'ready'")
    assert verdicts(results, "create-ext2-200000") + verdicts(results, "create-tmpfs-200000") == ["missed", "met"]


def test_one_slow_row_misses_its_bounds(results: dict[str, Result]) -> None:
    results["tar"].samples["LiteShield"] = [Sample(5)]
    results["files-100000"].samples["LiteShield"] = [Sample(2)]
    assert verdicts(results, "programs: each") + verdicts(results, "than gVisor") == ["missed", "missed"]
    assert verdicts(results, "files-100000") == ["missed"]


def test_a_goal_is_not_met_by_leaving_rows_out(results: dict[str, Result]) -> None:
    del results["tar"]
    assert verdicts(results, "programs:") == ["not measured", "not measured"]


def test_an_output_that_differs_from_native_has_no_figure(results: dict[str, Result]) -> None:
    results["tar"].samples["LiteShield"].append(Sample(1, fingerprint="another"))
    results["tar"].compare_outputs()
    assert list(results["tar"].medians) == ["native", "gVisor"]
    assert verdicts(results, "programs:") == ["not measured", "missed"]


def test_each_format_shows_a_failure(results: dict[str, Result]) -> None:
    results["tar"].fail("LiteShield", "a cause")
    run = Run(list(results.values()), dict.fromkeys(COSTS, "a platform"), 1)
    assert json.loads(as_json(run))["rows"]["tar"]["failures"] == {"LiteShield": "a cause"}
    assert "| `tar` packs /usr/include | 1 ms | failed | 4 ms |" in as_markdown(run)
    assert [element.text for element in ElementTree.fromstring(as_svg(run))].count("failed") == 1
