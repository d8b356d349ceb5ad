"""SIGKILL of each process at seeded random moments: a clear end, no acknowledged write lost, and nothing left."""

import os
import random
import select
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.faults.remains import assert_nothing_remains, descendants, errors_in, next_record
from tests.support.bundles import Sandbox
from tests.support.cgroups import Cgroups
from tests.support.identity import Identity
from tests.support.loopback import connect, free_port
from tests.support.runner import TIMEOUT, Result, Runner, Running, wait_until
from tests.support.slow import slow
from tests.support.volumes import assert_clean, make_image, volume_mount

KILLED = 128 + signal.SIGKILL
TERMINATED = 128 + signal.SIGTERM

# What the user sees when each process is killed. Without the cgroup cleaner or the juggler, the work goes on.
BYSTANDERS = ("liteshield-tidy", "juggler")
ENDINGS = {
    "liteshield": (KILLED, ""),
    "liteshield-init": (125, "the outer init was killed by SIGKILL"),
    "liteshield-core": (125, "the core service was killed by SIGKILL"),
    "liteshield-fs": (125, "the fs service was killed by SIGKILL"),
    "liteshield-find": (125, "the fs service was killed by SIGKILL"),
    "liteshield-net": (125, "the net service was killed by SIGKILL"),
    "liteshield-link": (125, "the carrier service was killed by SIGKILL"),
    "liteshield-mon": (125, "the syscall broker was killed by SIGKILL"),
    "liteshield-keep": (125, "the housekeeper was killed by SIGKILL"),
    "bash": (KILLED, ""),
    "records": (KILLED, ""),
    "cat": (KILLED, ""),
    **dict.fromkeys(BYSTANDERS, (TERMINATED, "")),
}
GUESTS = {"bash", "records", "cat", "juggler"}


@dataclass(frozen=True)
class Setting:
    engine: str = "userspace"
    network: str = "proxy"
    on_volume: bool = False


SETTINGS = {
    "userspace": Setting(),
    "host": Setting(engine="host"),
    "volume": Setting(on_volume=True),
    "stack": Setting(network="stack"),
    "kvm": Setting(engine="kvm"),
}
NAMES = [name if name in ("userspace", "host") else slow(name) for name in SETTINGS]


@dataclass
class Trial:
    """Each run goes on from the last record that an earlier one printed, which it does once that is durable."""

    runner: Runner
    verifier: Runner
    cgroups: Cgroups
    records: Path
    juggler: Path
    port: int
    image: Path | None
    acknowledged: int = 0

    def command(self) -> tuple[str, ...]:
        script = f"{self.juggler} & disown; set -o pipefail; {self.records} {self.acknowledged} | cat"
        return ("bash", "-c", script)

    def conclude(self, running: Running, printed: str = "") -> Result:
        ended = running.finish()
        self.acknowledged = next_record(printed + ended.stdout, self.acknowledged)
        assert_nothing_remains(self.cgroups, self.runner.directory, self.port)
        assert self.verifier.run(self.records, 0, self.acknowledged).output == ""
        if self.image:
            assert_clean(self.image)
        return ended


@pytest.fixture(params=NAMES)
def trial(
    request: pytest.FixtureRequest,
    sandbox: Sandbox,
    native: Runner,
    cgroups: Cgroups,
    records: Path,
    juggler: Path,
    image: Path,
    identity: Identity,
) -> Trial:
    setting, port = SETTINGS[request.param], free_port()
    mounts = [volume_mount(native.directory, make_image(image, identity))] if setting.on_volume else []
    runner = sandbox(
        *mounts,
        engine=setting.engine,
        network={"mode": setting.network, "publish": [f"{port}:8080"]},
        resources={"memory": "512M", "pids": 64},
    )
    verifier = sandbox(*mounts) if mounts else native
    return Trial(runner, verifier, cgroups, records, juggler, port, image if mounts else None)


def kill_at_work(trial: Trial, killed: Counter[str], chance: random.Random) -> set[str]:
    """Kills one of those that have been killed least, while a client waits. Returns the names of them all."""
    with trial.runner.start(*trial.command(), preexec_fn=trial.cgroups.enter) as running:
        printed = running.read_until(f"{trial.acknowledged + 1}\n")
        wait_until(lambda: {name for _, name in descendants(running.pid)} >= GUESTS, "all have started")
        pids = {name: pid for pid, name in descendants(running.pid)}
        victim = min(sorted(pids), key=lambda name: killed[name])
        killed[victim] += 1
        with connect(trial.port) as client:
            time.sleep(chance.uniform(0, 0.04))
            os.kill(pids[victim], signal.SIGKILL)
            if victim in BYSTANDERS:
                printed += running.read_until(f"{trial.acknowledged + 20}\n")
                running.process.terminate()
            ended = trial.conclude(running, printed)
            with suppress(ConnectionResetError):
                assert client.recv(1) == b""
    status, message = ENDINGS[victim]
    assert (ended.status, errors_in(ended)) == (status, [message] if message else []), f"{victim}: {ended.stderr}"
    return set(pids)


@pytest.mark.parametrize("at_least", [pytest.param(0, id="each-once"), slow(50)])
def test_a_kill_at_work_ends_as_documented(trial: Trial, at_least: int) -> None:
    chance = random.Random(1)
    killed = Counter[str]()
    names = kill_at_work(trial, killed, chance)
    while killed.total() < max(at_least, len(names)):
        kill_at_work(trial, killed, chance)
    assert killed.keys() == names
    print(f"{killed.total()} kills among {len(names)} processes, {trial.acknowledged} records")


@pytest.mark.parametrize("kills", [8, slow(100)])
def test_a_kill_during_the_start_ends_the_sandbox_and_says_so(trial: Trial, kills: int) -> None:
    """The victim is the launcher or the newest process, once there are so many. It may have no name yet."""
    chance = random.Random(2)
    endings = Counter[tuple[int | str, ...]]()
    for turn in range(kills):
        with trial.runner.start(*trial.command(), preexec_fn=trial.cgroups.enter) as running:
            count, deadline = 1 + turn % 7, time.monotonic() + TIMEOUT
            while len(pids := [pid for pid, _ in descendants(running.pid)]) < count:
                assert time.monotonic() < deadline
            victim = chance.choice((running.pid, pids[-1], pids[-1]))
            time.sleep(chance.uniform(0, 0.001))
            with suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
            printed = read_lines(running, 4)
            if printed.count("\n") >= 4:  # The victim may have been a bystander.
                running.process.terminate()
            ended = trial.conclude(running, printed)
        assert ended.status in (KILLED, TERMINATED, 125), ended.stderr
        assert ended.status != 125 or errors_in(ended)
        endings[ended.status, *errors_in(ended)] += 1
    print(*endings.most_common(), sep="\n")


@pytest.mark.parametrize("sandboxes", [1, slow(5)])
@pytest.mark.parametrize("kind", ["tmpfs", "overlay"])
def test_files_in_memory_outlast_their_writers(
    sandbox: Sandbox, cgroups: Cgroups, work: Path, records: Path, kind: str, sandboxes: int
) -> None:
    """Fifteen kills in each sandbox. After each writer's, the next process reads every record. The last is fs's."""
    mount = {"path": str(work), "type": kind, **({"source": str(work)} if kind == "overlay" else {})}
    runner, chance = sandbox(mount, resources={"memory": "1G"}), random.Random(4)
    script = f'while read -r range; do {records} $range; echo "ended with $?"; done'
    for _ in range(sandboxes):
        with runner.start("sh", "-c", script, preexec_fn=cgroups.enter) as running:
            acknowledged = 0
            for turn in range(15):
                running.send(f"{acknowledged}\n")
                printed = running.read_until("\n")
                pids = {name: pid for pid, name in descendants(running.pid)}
                time.sleep(chance.uniform(0, 0.003))
                os.kill(pids["records" if turn < 14 else "liteshield-fs"], signal.SIGKILL)
                if turn < 14:
                    printed += running.read_until(f"ended with {KILLED}\n")
                    acknowledged = next_record(printed.partition("ended")[0], acknowledged)
                    running.send(f"0 {acknowledged}\n")
                    assert running.read_until("\n") == "ended with 0\n"
            ended = running.finish()
        assert (ended.status, *errors_in(ended)) == ENDINGS["liteshield-fs"]
        assert_nothing_remains(cgroups, work)
        assert os.listdir(work) == []
        print(f"15 kills, {acknowledged} records")


def read_lines(running: Running, count: int) -> str:
    """Fewer, if the output ends."""
    assert running.process.stdout
    printed = b""
    while printed.count(b"\n") < count:
        assert select.select([running.process.stdout], [], [], TIMEOUT)[0], "the sandbox hangs"
        if not (more := running.process.stdout.read(4096)):
            break
        printed += more
    return printed.decode()
