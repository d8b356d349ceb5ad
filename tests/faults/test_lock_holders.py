"""A guest that is stopped or killed while it holds the lock on the sandbox's tables."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.faults.remains import descendants
from tests.support.bundles import Sandbox
from tests.support.runner import Running, wait_until
from tests.support.slow import slow


def state_of(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def stop_in_the_act(running: Running, holder: int) -> str:
    """Stops the holder until that holds up the other process, and returns what is printed then."""
    for _ in range(2000):
        os.kill(holder, signal.SIGSTOP)
        wait_until(lambda: state_of(holder) == "T", "the holder has stopped")
        running.send("go\n")
        if (line := running.read_until("\n")) != "ok\n":
            return line + running.read_until("\n")
        os.kill(holder, signal.SIGCONT)
        running.send("go\n")
        running.read_until("ok\n")
    raise AssertionError("the holder never held the lock")


@pytest.mark.parametrize("engine", ["userspace", slow("kvm")])
@pytest.mark.parametrize("remedy", ["SIGKILL", slow("SIGCONT")])
def test_a_holder_stopped_from_outside_is_named_and_the_others_go_on_after_it(
    engine: str, remedy: str, sandbox: Sandbox, juggler: Path
) -> None:
    script = f"{juggler} & echo $!; exec {juggler} answer"
    with sandbox(engine=engine).start("sh", "-c", script, stderr=subprocess.STDOUT) as running:
        inner_pid = int(running.read_until("\n"))
        wait_until(lambda: [name for _, name in descendants(running.pid)].count("juggler") == 2, "both run")
        _, holder = (pid for pid, name in descendants(running.pid) if name == "juggler")
        assert stop_in_the_act(running, holder) == (
            f"liteshield: warning: process {inner_pid} of the sandbox has held a shared lock for 5 s, "
            "and others wait for it\n  hint: if it was stopped from outside, continue it or kill it\n"
        )
        os.kill(holder, signal.Signals[remedy])
        answers, _, killed = running.finish("go\n" * 100).output.partition("liteshield: note: killed 1 process")
        assert (answers, bool(killed)) == ("ok\n" * 101, remedy == "SIGCONT")


@pytest.mark.parametrize(("engine", "rounds"), [("userspace", 15), slow("userspace", 2000), slow("kvm", 15)])
def test_a_holder_stopped_or_killed_from_inside_holds_up_nobody(
    engine: str, rounds: int, sandbox: Sandbox, juggler: Path
) -> None:
    script = f"""
        for round in $(seq {rounds}); do
            {juggler} & stopped=$!
            {juggler} & killed=$!
            sleep 0.01; kill -STOP $stopped; kill -KILL $killed
            echo | {juggler} answer
            kill -KILL $stopped; wait
        done
    """
    result = sandbox(engine=engine).shell(script, timeout=120 + rounds)
    assert (result.output, result.stderr) == ("ok\n" * rounds, "")
