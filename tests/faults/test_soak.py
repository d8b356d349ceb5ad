"""Under load, reloads and commands, none of LiteShield's processes grows. `make soak` keeps it up for 30 minutes.

Redis, nginx, a composition and a named sandbox take turns at a round of work, as servers.py and managed.py describe.
After each round the test counts the processes, and the descriptors and private memory of each of LiteShield's own, the
gateway among them. The first half of the run warms up, and the end may not be above that half's peak.

Two things are known to grow, and do not count. A sandbox's control block keeps the text of each live update, of which
it takes at most 255. And the supervisor's Python doubles its table of interned strings once, at no fixed time.
"""

import itertools
import os
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from tests.faults.managed import Composition, NamedSandbox
from tests.faults.servers import Nginx, Redis
from tests.faults.subject import ROUNDS_BETWEEN_CHORES, Subject
from tests.support.bundles import Sandbox
from tests.support.identity import needs_root
from tests.support.process_tree import Process, process_tree
from tests.support.runner import Runner, wait_until

SECONDS = float(os.environ.get("LITESHIELD_SOAK_SECONDS", "0"))
CPU_SHARE = float(os.environ.get("LITESHIELD_SOAK_CPUS", "0.25"))
LEAST_ROUNDS = 2 * ROUNDS_BETWEEN_CHORES
# Buffers are touched as far as the busiest moment needs, which a short run has not met yet. A long one must be flat.
IS_LONG = SECONDS >= 600
SUPERVISORS_MEMORY = ("manager", "liteshield-up", "private KiB")
DOUBLED_TABLE_KIB = range(900, 1000)

Usage = Counter[tuple[str, str, str]]
"""By the subject's part, the name of the process, and what is counted."""


def measure_process(process: Process) -> dict[str, int]:
    """LiteShield's processes are not dumpable, so this takes root."""
    directory = Path(f"/proc/{process.pid}")
    status = dict(line.split(":", 1) for line in (directory / "status").read_text().splitlines())
    usage = {"descriptors": len(os.listdir(directory / "fd")), "private KiB": int(status["RssAnon"].split()[0])}
    if process.name == "liteshield-find":
        del usage["descriptors"]  # It shares fs's table.
    if process.name == "liteshield-keep":
        usage["shared KiB"] = (directory / "fd/3").stat().st_blocks // 2
    return usage


def measure(subject: Subject) -> Usage:
    usage = Usage()
    for part, processes in subject.parts().items():
        usage[part, "all", "processes"] = len(processes)
        for process in processes:
            if process.name.startswith("liteshield") or part == "gateway":
                usage.update({(part, process.name, what): amount for what, amount in measure_process(process).items()})
    return usage


def cpu_seconds(subjects: Sequence[Subject]) -> float:
    """Of this process, of the children that it has waited for, and of the subjects with theirs."""
    ticks = 0
    for process in itertools.chain.from_iterable(process_tree(subject.pid) for subject in subjects):
        with suppress(FileNotFoundError, ProcessLookupError):
            fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))
    return sum(os.times()[:4]) + ticks / os.sysconf("SC_CLK_TCK")


def run_rounds(subjects: Sequence[Subject]) -> dict[Subject, list[Usage]]:
    """Rests after each round, to stay within `CPU_SHARE`, and then measures."""
    histories: dict[Subject, list[Usage]] = {subject: [] for subject in subjects}
    start, cpu_at_start = time.monotonic(), cpu_seconds(subjects)
    for number in itertools.count():
        if number >= LEAST_ROUNDS and time.monotonic() - start >= SECONDS:
            break
        for subject in subjects:
            subject.serve_a_round(number)
        if SECONDS:
            time.sleep(max(0, start + (cpu_seconds(subjects) - cpu_at_start) / CPU_SHARE - time.monotonic()))
        for subject, history in histories.items():
            history.append(measure(subject))
    return histories


def slack(name: str, what: str, peak: int) -> int:
    if what == "private KiB":
        # The gateway's garbage comes and goes by 3 MiB, which the four rounds of a short run's first half can miss.
        return 64 if IS_LONG else max(1024, peak // 4)
    if what == "shared KiB":
        return peak // 10 if IS_LONG else peak
    # Its last close may or may not be done.
    return 2 if name == "liteshield-fs" and not IS_LONG else 0


def growth(subject: Subject, history: list[Usage]) -> Usage:
    """Beyond the first half's peak, once the last connections and commands have ended."""
    peak = Usage()
    for usage in history[: len(history) // 2]:
        peak |= usage
    later = [usage[SUPERVISORS_MEMORY] for usage in history[len(history) // 2 - 1 :]]
    steps = (after - before for before, after in itertools.pairwise(later))
    peak[SUPERVISORS_MEMORY] += next((step for step in steps if step in DOUBLED_TABLE_KIB), 0)

    def grown() -> Usage:
        excess = measure(subject) - peak
        return Usage({key: amount for key, amount in excess.items() if amount > slack(*key[1:], peak[key])})

    with suppress(AssertionError):
        wait_until(lambda: not grown(), "it settles")
    return grown()


def print_history(subject: Subject, history: list[Usage]) -> None:
    load = ", ".join(f"{count} {what}" for what, count in subject.load.items())
    print(f"\n{type(subject).__name__}: {len(history)} rounds, {load}")
    print(f"{'after each quarter':>40}")
    for key in history[-1]:
        print(f"{' '.join(key):>40}", *(f"{history[len(history) * part // 4 - 1][key]:8}" for part in (1, 2, 3, 4)))


@needs_root
def test_all_answer_rightly_and_no_process_grows(sandbox: Sandbox, native: Runner, cli: Runner, store: Any) -> None:
    with ExitStack() as stack:
        servers = [kind(native, sandbox, stack) for kind in (Redis, Nginx)]
        named = NamedSandbox(cli, stack)
        if IS_LONG:
            named.warm_up()
        histories = run_rounds([*servers, Composition(cli, store, stack), named])
        for subject, history in histories.items():
            print_history(subject, history)
        grown = {type(subject).__name__: growth(subject, history) for subject, history in histories.items()}
        assert not any(grown.values()), grown
        for subject in histories:
            subject.end()
