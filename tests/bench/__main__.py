"""The benchmark's command line."""

import argparse
import json
import sys
from pathlib import Path

from rich.console import Console

from .errors import BenchError
from .platforms import Platform
from .platforms.gvisor import GVisor
from .platforms.liteshield import LiteShield
from .platforms.native import Native
from .platforms.recording import Recording
from .report import as_json, print_report
from .rounds import run_rounds
from .rows import RECORDING_ROWS, ROWS
from .scratch import scratch_directory
from .workspace import build_workspace


def parse_options() -> argparse.Namespace:
    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser(
        prog="python -m tests.bench",
        description="Runs the same work natively, in LiteShield and in gVisor.",
        epilog="Exits with 1 if any work fails or gives a wrong result. "
        "A missed target is reported, and does not change the exit status.",
    )
    parser.add_argument("--gvisor", type=Path, metavar="PATH", help="gVisor's runsc")
    parser.add_argument("--recording", action="store_true", help="measure recording with bcc instead, as root")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="ROW", help="any of: %(choices)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample here")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no directory {options.json.parent}")
    return options


def benchmark(options: argparse.Namespace, scratch: Path, messages: Console) -> int:
    workspace = build_workspace(scratch / "work")
    subject = Recording(scratch / "policy.yaml") if options.recording else LiteShield(workspace, scratch / "liteshield")
    platforms: list[Platform] = [Native(), subject]
    if options.gvisor:
        platforms.append(GVisor(options.gvisor, workspace, scratch / "gvisor"))
    rows = [row for row in (RECORDING_ROWS if options.recording else ROWS) if row.name in options.only]

    # Plain lines, because a spinner's thread would compete with the work being measured.
    results = run_rounds(rows, platforms, workspace, options.rounds, messages.print)

    descriptions = {platform.name: platform.describe() for platform in platforms}
    console = Console(width=None if sys.stdout.isatty() else 100)
    print_report(console, results, descriptions, options.rounds)
    if options.json:
        document = as_json(results, descriptions, options.rounds)
        options.json.write_text(json.dumps(document, indent=2) + "\n")
    for result in results:
        for name, cause in result.failures.items():
            messages.print(f"error: {result.row.name}, {name}: {cause}")
    return int(any(result.failures for result in results))


def main() -> int:
    options = parse_options()
    messages = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    try:
        with scratch_directory() as scratch:
            return benchmark(options, scratch, messages)
    except BenchError as error:
        messages.print(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
