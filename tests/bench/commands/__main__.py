"""Times the commands. Run `python -m tests.bench.commands` as root.

Each figure is the median time from a command's start to its end, over at least the given rounds and one second. A
number in a row's name is its size: that many policies, workloads, changed files or C files, or an image of that many
MB. The yardstick is bubblewrap for `run`, crun for `oci-run`, `tar` and `sync` for a first unpacking, and the build
alone for a recording.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tests.support.installation import COMMAND

from ..errors import BenchError
from ..scratch import scratch_directory
from . import files, policies, starts
from .trial import Place, Trial

Prepare = Callable[[Place], Trial]

MEMORY = "oci-memory"
FEWEST_SECONDS = 1

ROWS: dict[str, Prepare] = {
    "lint": policies.lint_one,
    "explain": policies.explain,
    "compile": policies.compile_bundle,
    "ps": policies.compose_ps_by_file,
    **{f"ps-{count}": partial(policies.compose_ps, count) for count in (3, 30)},
    **{f"scan-{name}": partial(policies.scan, name) for name in ("redis-server", "node")},
    "run": starts.repeated_run,
    "oci-run": starts.container_run,
    **{f"lint-{count}": partial(policies.lint_many, count) for count in (100, 1000)},
    **{f"diff-{count}": partial(policies.diff, count) for count in (100, 1000)},
    **{f"changes-list-{count}": partial(files.show_changes, "list", count) for count in (1000, 10_000)},
    **{f"changes-diff-{count}": partial(files.show_changes, "diff", count) for count in (1000, 10_000)},
    **{f"changes-apply-{count}": partial(files.apply_changes, count) for count in (1000, 10_000)},
    **{f"image-first-{size}": partial(files.run_image, size, False) for size in (100, 1000)},
    **{f"image-again-{size}": partial(files.run_image, size, True) for size in (100, 1000)},
    **{f"record-bcc-{count}": partial(files.record_build, count, "bcc") for count in (50, 500)},
    **{f"record-ptrace-{count}": partial(files.record_build, count, "ptrace") for count in (50, 500)},
}


def median_seconds(prepare: Prepare, commands: Path, rounds: int) -> list[float]:
    """Of the command, and of its yardstick if it has one. They take turns, after one round that fills the caches."""
    with scratch_directory() as folder:
        place = Place(commands, folder)
        trial = prepare(place)
        contenders = [words for words in (trial.words, trial.yardstick) if words]
        taken: list[list[float]] = []
        try:
            while len(taken) <= rounds or sum(times[0] for times in taken[1:]) < FEWEST_SECONDS:
                trial.reset()
                taken.append([place.run(*words) for words in contenders])
        finally:
            trial.clean_up()
    return [statistics.median(column) for column in zip(*taken[1:], strict=True)]


def print_times(names: list[str], installations: list[Path], rounds: int) -> None:
    print("| row | ms | the other installation, ms | without LiteShield, ms |\n|---|---:|---:|---:|")
    for name in names:
        (own, *yardstick), *other = (median_seconds(ROWS[name], commands, rounds) for commands in installations)
        cells = (own, other[0][0] if other else None, yardstick[0] if yardstick else None)
        print(f"| {name} |", *(f"{seconds * 1000:,.1f} |" if seconds else "|" for seconds in cells), flush=True)


def print_memory(commands: Path) -> None:
    with scratch_directory() as folder:
        megabytes = starts.container_megabytes(Place(commands, folder))
    parts = ", ".join(f"{name} {size:.1f}" for name, size in megabytes.items())
    print(f"\nAn idle container of {commands} holds {sum(megabytes.values()):.1f} MB: {parts}")


def main() -> None:
    names = [*ROWS, MEMORY]
    parser = argparse.ArgumentParser(
        prog="python -m tests.bench.commands", description=__doc__, epilog=f"rows: {' '.join(names)}"
    )
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="ROW")
    parser.add_argument("--rounds", type=int, default=3, help="the fewest to take the median of; default: %(default)s")
    parser.add_argument("--against", type=Path, metavar="DIR", help="another installation's folder of commands")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    installations = [COMMAND.parent, *([options.against.absolute()] if options.against else [])]
    print_times([name for name in options.only if name in ROWS], installations, options.rounds)
    if MEMORY in options.only:
        for commands in installations:
            print_memory(commands)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench: {error}")
