"""Trials that `make test` runs briefly and `make test-all` at length."""

import random
import signal
import time
from pathlib import Path

from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.volumes import assert_clean, is_marked_clean

_PROGRAMS = Path(__file__).parent.parent / "e2e" / "programs"


def kill_and_verify(runner: Runner, programs: Programs, image: Path, kills: int) -> None:
    """`runner` starts on the volume. A start after a kill has to recover it, unless fs had time to close it."""
    program = programs.c(_PROGRAMS / "records.c")
    chance = random.Random(kills)
    durable = recoveries = 0
    for _ in range(kills):
        with runner.start(program, durable) as writer:
            printed = writer.read_until(f"{durable + 3}\n")
            time.sleep(chance.uniform(0, 0.04))
            writer.process.send_signal(signal.SIGKILL)
            ended = writer.finish()
        assert ended.status == 128 + signal.SIGKILL, ended.stderr
        durable = int((printed + ended.stdout).split()[-1]) + 1
        was_closed = is_marked_clean(image)
        if was_closed:
            assert_clean(image)
        recoveries += not was_closed
        verified = runner.run(program, 0, durable)
        assert verified.output == ""
        assert ("was left unclean" in verified.stderr) != was_closed
        assert_clean(image)
    assert recoveries > kills // 2


def match_the_model(runner: Runner, image: Path, seed: int, steps: int) -> None:
    source = (_PROGRAMS / "volume_model.py").read_text()
    expected = runner.run("python3", "-", seed, steps, text=source, timeout=120).output
    assert_clean(image)
    assert runner.run("python3", "-", seed, 0, text=source).output == expected
