"""Times the Python API and `liteshield exec` beside their yardsticks. Run `python -m tests.bench.sandboxes`."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from liteshield import Sandbox
from tests.support.installation import COMMAND

from .scratch import scratch_directory

BUBBLEWRAP = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "/bin/true")
BULK = ("head", "-c", "200M", "/dev/zero")
Action = Callable[[], object]


def compare(title: str, own: Action, other: str, yardstick: Action, rounds: int, tidy: Action = int) -> None:
    """They take turns, after one round that fills the caches."""
    taken: list[list[float]] = [[], []]
    for _ in range(rounds + 1):
        for times, action in zip(taken, (own, yardstick), strict=True):
            start = time.perf_counter()
            action()
            times.append(time.perf_counter() - start)
            tidy()
    first, second = (statistics.median(times[1:]) * 1000 for times in taken)
    print(
        f"| {title} | {first:.3g} ms | {other} | {second:.3g} ms | {first / second:.1f}\N{MULTIPLICATION SIGN} |",
        flush=True,
    )


def running(*words: str | Path, **options) -> Action:
    return lambda: subprocess.run(words, check=True, **({"stdout": subprocess.PIPE} | options))


def starts(folder: Path) -> None:
    (folder / "source").mkdir()
    keeping = {"mounts": [f"{folder}/source:/work:overlay"], "changes": folder / "out"}
    with ExitStack() as boxes:
        for title, options in (("a `Sandbox` is ready", {}), ("the same with an overlay and `changes`", keeping)):

            def start(options=options):
                boxes.enter_context(Sandbox(**options))

            compare(title, start, "bubblewrap runs `true`", running(*BUBBLEWRAP), 60, boxes.close)


def commands() -> None:
    with Sandbox() as box:
        for title, words, rounds in (("`box.run` of `true`", ("/bin/true",), 1000), ("the same of 200 MiB", BULK, 9)):
            native = running(*words, stderr=subprocess.PIPE)
            compare(title, lambda words=words: box.run(words, check=True), "`subprocess.run`", native, rounds)


def named() -> None:
    name = f"bench-{os.getpid()}"
    running(COMMAND, "run", "-d", "--name", name)()
    try:
        for title, words, rounds in (("`exec` of `true`", ("/bin/true",), 200), ("the same of 200 MiB", BULK, 9)):
            own, other = running(COMMAND, "exec", name, *words), running(COMMAND, "run", *words)
            compare(title, own, "a repeated `run`", other, rounds)
    finally:
        running(COMMAND, "stop", name)()


if __name__ == "__main__":
    print("| row | time | beside | its time | ratio |\n|---|---:|---|---:|---:|")
    with scratch_directory() as scratch:
        starts(scratch)
    commands()
    named()
