"""The command line of `make conformance`."""

import argparse
import os
import signal
import sys
import threading
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path

from liteshield.system import landlock
from tests.cpython.comparison import KNOWN_FAILURES, Tally, load_reasons, objections
from tests.cpython.execution import Execution, PartResult
from tests.cpython.modules import SUITE, installed_modules, parts_of
from tests.cpython.report import report_lines
from tests.cpython.sides import Side, native_side, sandbox_side
from tests.cpython.store import Store
from tests.support.bundles import WRITABLE_TYPES
from tests.support.identity import ORDINARY, ROOT
from tests.support.namespaces import LANDLOCK_WITH_SCOPES
from tests.support.stage import Stage


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tests.cpython",
        description="Compares CPython's tests, natively and in the sandbox.",
        epilog="Exits with 1 after a hang, a crash or an unlisted failure, or if under 98% of the whole suite passes.",
    )
    add = parser.add_argument
    add("modules", nargs="*", metavar="MODULE", help="such as test_os or test_asyncio.test_streams; default: all")
    add("-k", dest="patterns", action="append", default=[], metavar="TEXT", help="only cases with this in their name")
    add("-j", dest="jobs", type=int, default=3 * len(os.sched_getaffinity(0)), metavar="N", help="modules at once")
    add("--root", action="store_true", help="run the tests as root, not as an ordinary user")
    add("--mount", choices=WRITABLE_TYPES, default="host", help="holds the working and the temporary folder")
    add("--without-namespaces", action="store_true", help="refuse user namespaces to the sandbox")
    add("--keep", type=Path, metavar="DIR", help="store results here, and reuse those that are current")
    add("--stall", type=float, default=120, metavar="S", help="a case that takes longer hangs; default: %(default)s")
    add("--logs", type=Path, default=Path("build/cpython"), metavar="DIR", help="default: %(default)s")
    options = parser.parse_args()
    if not (SUITE / "test_os.py").exists():
        parser.error(f"{SUITE} lacks the tests: install Debian 12's libpython3.11-testsuite")
    installed = installed_modules()
    for name in options.modules:
        module = name.partition(".")[0]
        if module not in installed or name not in (module, *parts_of(module)):
            parser.error(f"unknown module {name}; the modules are in {SUITE}")
    if options.jobs < 1 or options.stall <= 0:
        parser.error("-j and --stall must be above 0")
    if options.root and os.geteuid() != 0:
        parser.error("--root needs root")
    if options.without_namespaces and landlock.version() < LANDLOCK_WITH_SCOPES:
        parser.error("--without-namespaces needs Landlock's scopes, of Linux 6.12")
    return options


def part_runner(options: argparse.Namespace, side: Side, cancelled: threading.Event) -> Callable[[str], PartResult]:
    """Runs a part on `side`, unless its result has been kept."""
    name = f"{side.name}-as-root" if options.root else side.name
    execution = Execution(side.runner, options.logs / name, options.stall, options.patterns, cancelled)
    store = Store(options.keep / name, side.digest) if options.keep else None
    globs = [f"*{pattern}*" for pattern in options.patterns or "*"]

    def run(part: str) -> PartResult:
        if store and (kept := store.load(part)):
            wanted = [case for case in kept.cases if any(fnmatchcase(case, glob) for glob in globs)]
            return PartResult({case: kept.cases[case] for case in wanted}, kept.fixtures)
        result = execution.run(part)
        if store and not options.patterns:
            store.save(part, result)
        sys.stderr.write("".join(f"{name}: {line}\n" for line in (f"ran {part}", *result.incidents)))
        return result

    return run


def run_parts(options: argparse.Namespace, stage: Stage, parts: list[str]) -> list[tuple[PartResult, PartResult]]:
    identity = ROOT if options.root else ORDINARY
    stage.reset_work(identity)
    cancelled = threading.Event()
    sides = native_side(stage, identity), sandbox_side(stage, identity, options.mount, not options.without_namespaces)
    run_natively, run_sandboxed = (part_runner(options, side, cancelled) for side in sides)
    pool = ThreadPoolExecutor(options.jobs)
    try:
        pairs = [(pool.submit(run_natively, part), pool.submit(run_sandboxed, part)) for part in parts]
        return [(first.result(), second.result()) for first, second in pairs]
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def main() -> int:
    options = parse_options()
    try:
        reasons = load_reasons()
    except (tomllib.TOMLDecodeError, ValueError) as error:
        sys.exit(f"{KNOWN_FAILURES}: error: {error}")
    parts = list(dict.fromkeys(part for name in options.modules or installed_modules() for part in parts_of(name)))
    os.umask(0o022)
    # The tests have sessions of their own, so they must be ended from here.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A shell starts its background jobs with these two ignored, which the tests would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    stage = Stage()
    try:
        results = run_parts(options, stage, parts)
    except KeyboardInterrupt:
        return 130
    finally:
        stage.remove()

    tallies: dict[str, Tally] = {}
    for part, (native, sandboxed) in zip(parts, results, strict=True):
        tallies.setdefault(part.partition(".")[0], Tally()).add(native, sandboxed, reasons)
    print("\n".join(report_lines(tallies, reasons)), flush=True)
    found = objections(tallies, whole=not options.modules and not options.patterns)
    if found:
        print(f"error: {'; '.join(found)}\n  hint: the tracebacks are in {options.logs}", file=sys.stderr)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
