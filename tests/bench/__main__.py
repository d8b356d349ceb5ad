"""The benchmark's command line."""

import argparse
import os
import resource
import sys
from pathlib import Path

from rich.console import Console

from .errors import BenchError
from .platforms import Platform
from .platforms.bubblewrap import Bubblewrap
from .platforms.gvisor import GVisor
from .platforms.liteshield import LiteShield
from .platforms.native import Native
from .platforms.recording import Recording
from .platforms.slirp import Slirp
from .reports import Run
from .reports.chart import as_svg
from .reports.document import as_json
from .reports.markdown import as_markdown
from .reports.terminal import print_report
from .rounds import run_rounds
from .rows import ENGINES, GROUPS, RECORDING_GROUPS, Row
from .scratch import scratch_directory
from .workspace import build_workspace

RESULTS = Path("build/bench")
FORMATS = {"json": ("results.json", as_json), "chart": ("chart.svg", as_svg), "markdown": ("tables.md", as_markdown)}


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {group}: {' '.join(row.name for row in rows)}" for group, rows in GROUPS.items())
    parser = argparse.ArgumentParser(
        prog="python -m tests.bench",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Runs the same work natively, in LiteShield and in gVisor.",
        epilog=f"groups and rows:\n{listing}\n\nExits with 1 if any work fails or gives a wrong result.\n"
        "A missed goal is reported, and does not change the exit status.",
    )
    add = parser.add_argument
    add("--gvisor", type=Path, default=os.environ.get("RUNSC") or None, metavar="PATH", help="runsc; default: $RUNSC")
    add("--no-gvisor", action="store_true", help="leave gVisor out")
    add("--engine", choices=ENGINES, default=ENGINES[0], help="for rows that name none; default: %(default)s")
    add("--recording", action="store_true", help="measure recording with bcc instead, as root")
    add("--rounds", type=int, default=3, metavar="N", help="default: %(default)s")
    add("--only", nargs="+", default=[], metavar="NAME", help="rows or groups")
    for name, (file, _) in FORMATS.items():
        add(f"--{name}", type=Path, default=RESULTS / file, metavar="FILE", help="default: %(default)s")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in FORMATS:
        if not (folder := getattr(options, name).parent).is_dir():
            parser.error(f"--{name}: there is no directory {folder}")
    groups = RECORDING_GROUPS if options.recording else GROUPS
    if unknown := set(options.only) - {*groups, *(row.name for rows in groups.values() for row in rows)}:
        parser.error(f"--only: no row or group is called {', '.join(sorted(unknown))}; --help lists them")
    return options


def select_rows(options: argparse.Namespace) -> dict[str, list[Row]]:
    selected = {
        group: [row for row in rows if not options.only or {group, row.name} & set(options.only)]
        for group, rows in (RECORDING_GROUPS if options.recording else GROUPS).items()
    }
    return {group: rows for group, rows in selected.items() if rows}


def benchmark(options: argparse.Namespace, scratch: Path, messages: Console) -> Run:
    groups = select_rows(options)
    workspace = build_workspace(scratch / "work")
    sandbox = LiteShield(workspace, scratch / "liteshield", engine=options.engine)
    subject = Recording(scratch / "policy.yaml") if options.recording else sandbox
    platforms: list[Platform] = [Native(), subject]
    if options.gvisor and not options.no_gvisor:
        platforms.append(GVisor(options.gvisor, workspace, scratch / "gvisor"))
    wanted = {name for rows in groups.values() for row in rows for name in row.platforms}
    platforms += [yardstick for yardstick in (Bubblewrap(), Slirp()) if yardstick.name in wanted]
    descriptions = {platform.name: platform.describe() for platform in platforms}

    # Plain lines, because a spinner's thread would compete with the work being measured.
    return Run(run_rounds(groups, platforms, workspace, options.rounds, messages.print), descriptions, options.rounds)


def present(options: argparse.Namespace, run: Run, messages: Console) -> None:
    print_report(Console(width=None if sys.stdout.isatty() else 150), run)
    for name, (_, render) in FORMATS.items():
        path = getattr(options, name)
        path.write_text(render(run))
        messages.print(f"wrote {path}")
    for result in run.results:
        for platform, cause in result.failures.items():
            messages.print(f"error: {result.row.name}, {platform}: {cause}")


def main() -> int:
    options = parse_options()
    messages = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.umask(0o022)
    try:
        with scratch_directory() as scratch:
            run = benchmark(options, scratch, messages)
            present(options, run, messages)
    except BenchError as error:
        messages.print(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return int(any(result.failures for result in run.results))


if __name__ == "__main__":
    sys.exit(main())
