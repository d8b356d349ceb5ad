"""Reads the stored logs for `compose logs`, in a confined child."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from liteshield.compose.logs import Line, read_logs
from liteshield.confinement import FILES, Job, Report, run_confined
from liteshield.system import folders

# The longest lines, escaped, must fit in one message of the child's.
_BATCH = 250


def read_stored(
    folder: Path,
    workloads: Sequence[str],
    tail: int | None,
    until: int | None,
    take: Callable[[Iterable[Line]], None],
    since: int = 0,
) -> None:
    """Gives `take` the lines from the time `since` and before `until`, some at a time. It must escape their text."""

    def read(report: Report) -> None:
        recent = (line for line in read_logs(folder, workloads, tail) if line.time >= since)
        lines = itertools.takewhile(lambda line: until is None or line.time < until, recent)
        while batch := list(itertools.islice(lines, _BATCH)):
            report([(line.time, workloads.index(line.workload), line.stream, line.text) for line in batch])

    def check(batch: Any) -> None:
        take(Line(int(time), workloads[index], str(stream), str(text)) for time, index, stream, text in batch)

    with folders.opened(folder) as logs:
        job = Job(
            "liteshield-log", "reading a composition's logs", FILES, reads=[logs], capabilities=["CAP_DAC_OVERRIDE"]
        )
        run_confined(job, read, check)
