"""SIGKILL of any process while a manager works, as killer.py chooses it.

A client meanwhile writes to the workloads' ledger, and commands write records. After each kill, all that was
acknowledged is on the host. Whatever the kill has left, the usual next command brings the workloads back as the file
defines them, and after `down` or `stop` no process, cgroup, mount, port, socket or temporary file remains.
"""

import itertools
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from tests.faults.killer import COMMAND, Killer
from tests.faults.remains import assert_nothing_remains, next_record
from tests.support.bundles import host_mount
from tests.support.compositions import Project, idle
from tests.support.loopback import connect, free_port, receive_all, repeating
from tests.support.programs import Programs
from tests.support.runner import Result, Runner, Word, wait_until
from tests.support.slow import slow

LIMITS = {"memory": "512M", "pids": 64}


class Books:
    """What has been acknowledged, in `data`."""

    def __init__(self, native: Runner, programs: Programs, records: Path) -> None:
        self.port, self.program = free_port(), programs.c(Path(__file__).parent / "programs" / "ledger.c")
        self._data = native.directory / "data"
        assert native.run("mkdir", self._data).output == ""
        self.keys = {
            "workdir": "/data",
            "filesystem": [host_mount("/data", self._data, "rw"), host_mount(records.parent, records.parent)],
            "resources": LIMITS,
        }
        self._verifier, self._records = Runner(native.identity, self._data), records
        self._numbers, self._lines, self._next_record = itertools.count(), set[str](), 0

    def write_a_line(self) -> str:
        """Returns the answer, if any."""
        line = str(next(self._numbers))
        with suppress(ConnectionError), connect(self.port) as client:
            client.sendall(f"{line}\n".encode())
            if answer := receive_all(client).decode():
                self._lines.add(line)
            return answer
        return ""

    def writing_command(self) -> tuple[Word, ...]:
        return ("sh", "-c", f"{self._records} {self._next_record} | sed -u 8q")

    def take_records(self, result: Result) -> None:
        self._next_record = next_record(result.stdout, self._next_record)

    def check(self) -> None:
        assert self._lines <= set((self._data / "ledger").read_text().split())
        assert self._verifier.run(self._records, 0, self._next_record).output == ""

    def report(self) -> None:
        print(f"{len(self._lines)} lines and {self._next_record} records were acknowledged")


@pytest.fixture
def books(native: Runner, programs: Programs, records: Path) -> Books:
    return Books(native, programs, records)


class Shop:
    """A composition of `store`, which takes live updates, and two replicas of `web`."""

    def __init__(self, killer: Killer, books: Books, work: Path, engine: str) -> None:
        self.project = Project(killer.with_prefix("compose", "--state-dir", work / "state"), work, work / "state")
        self._killer, self._books, self._engine = killer, books, engine
        self._rule = self._release = 0
        self._write()

    def interrupt(self, operation: str) -> None:
        if operation != "up":
            self.project.succeed("up", "-d")
        self._rule += operation == "reload"
        self._release += operation == "rolling update"
        self._write()
        words = {
            "up": ("up", "-d"),
            "down": ("down",),
            "exec": ("exec", "store", "--", *self._books.writing_command()),
        }.get(operation, ("reload",))
        with repeating(self._books.write_a_line, 0.005):
            result, victim = choose_way(self.project.command, operation)(operation, *words)
            self._books.take_records(result)
            self._recover(operation, result, victim)
        self._books.check()

    def _recover(self, operation: str, result: Result, victim: str | None) -> None:
        assert victim or result.status == 0, result.stderr
        if operation == "rolling update" and result.status == 0:
            assert self._books.write_a_line() in (str(self._release), ""), "an acknowledged reload was lost"
        is_ending = operation == "down" or (operation == "up" and (victim == COMMAND or result.status != 0))
        if victim in ("liteshield-up", "liteshield-log"):
            self._assert_all_ends()
            if self._killer.chance.random() < 0.5:
                return  # The next `up` meets what is left in the state directory.
        elif not is_ending:
            self._assert_comes_back()
        self.project.succeed("down")
        self._assert_all_ends()
        assert not [path for path in self.project.state.rglob("*") if path.is_socket() or "scratch" in path.parts]
        for log in self.project.state.glob("supervisor.log*"):
            assert "Traceback" not in log.read_text(), log.read_text()

    def _assert_comes_back(self) -> None:
        """A sandbox's end may not have reached the supervisor when a command does, so this may take two tries."""

        def is_back() -> bool:
            statuses = [self.project.run(command).status for command in ("reload", "start")]
            rows = self.project.ps().values()
            launchers = set(self._killer.processes()["liteshield"])
            return statuses == [0, 0] and len(rows) == 3 and launchers == {row["pid"] for row in rows if row["ready"]}

        wait_until(lambda: is_back() and self._books.write_a_line() == str(self._release), "the composition is back")

    def _assert_all_ends(self) -> None:
        assert_nothing_remains(self._killer.cgroups, self.project.folder, self._books.port)

    def _write(self) -> None:
        def ledger(word: int, **keys: Any) -> dict[str, Any]:
            check = {"tcp": 8000, "interval": "10ms", "max_interval": "30s", "retries": 3000}
            command = [str(self._books.program), "ledger", str(word)]
            return idle(command=command, engine=self._engine, healthcheck=check, **self._books.keys, **keys)

        published = {"mode": "proxy", "publish": [f"{self._books.port}:8000"]}
        self.project.write(
            store=ledger(0, network={"mode": "proxy", "allow": [f"web:{8000 + self._rule}"]}),
            web=ledger(self._release, network=published, replicas=2, depends_on=["store"]),
        )


def choose_way(killer: Killer, operation: str) -> Callable[..., tuple[Result, str | None]]:
    is_at_work = operation == "exec" and killer.chance.random() < 0.5
    return killer.interrupt_at_work if is_at_work else killer.interrupt


@pytest.mark.compose
@pytest.mark.parametrize(
    ("engine", "has_namespaces", "kills"),
    [("userspace", True, 5), slow("userspace", True, 200), slow("host", True, 75), slow("userspace", False, 75)],
)
def test_a_composition_recovers(killer: Killer, books: Books, work: Path, engine: str, kills: int) -> None:
    shop, operations = Shop(killer, books, work, engine), ("up", "reload", "rolling update", "exec", "down")
    while killer.kills.total() < kills:
        shop.interrupt(operations[killer.kills.total() % len(operations)])
    shop.project.succeed("up", "-d")
    shop.project.succeed("down")
    books.report()


@pytest.mark.commands
@pytest.mark.parametrize("kills", [3, slow(150)])
def test_a_named_sandbox_frees_its_name(killer: Killer, books: Books, work: Path, kills: int) -> None:
    network = {"mode": "proxy", "publish": [f"{books.port}:8000"]}
    (work / "box.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], "network": network, **books.keys}))
    start = ("run", "-d", "--name", "box", "-p", "box.yaml", books.program, "ledger", "ok")
    operations = {"run -d": lambda: start, "exec": lambda: ("exec", "box", *books.writing_command())}
    operations["stop"] = lambda: ("stop", "box")
    while killer.kills.total() < kills:
        operation = list(operations)[killer.kills.total() % len(operations)]
        if operation != "run -d":
            assert killer.run(*start).output == ""
            assert books.write_a_line() == "ok"
        with repeating(books.write_a_line, 0.005):
            result, victim = choose_way(killer, operation)(operation, *operations[operation]())
            assert victim or result.status == 0, result.stderr
            books.take_records(result)
            if victim == "liteshield-run":
                assert_nothing_remains(killer.cgroups, work, books.port)
            if victim != "liteshield-run" or killer.chance.random() < 0.5:
                stopped = killer.run("stop", "box")
                assert stopped.status == 0 or any(text in stopped.stderr for text in ("no sandbox is", "with 125"))
                assert_nothing_remains(killer.cgroups, work, books.port)
                assert list((work / "runtime").glob("*/*")) == []
        books.check()
    assert killer.run(*start).output == ""
    assert killer.run("stop", "box").output == ""
    books.report()
