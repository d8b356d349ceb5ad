"""While the host changes a strict mount at random, the guest sees just what a process of the host sees.

Three programs take turns. One changes the tree. Then the guest looks, and a native witness makes the same calls.
"""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tests.files.calls import (
    FILE_SLOTS,
    FOLDER_SLOTS,
    NAMES,
    SOURCE,
    Caller,
    Chooser,
    Kind,
    first_tree,
    paths_beneath,
    start_caller,
)
from tests.support.bundles import Sandbox, host_mount
from tests.support.process_tree import process_tree
from tests.support.programs import Programs
from tests.support.runner import Runner, wait_until
from tests.support.slow import slow

pytestmark = pytest.mark.also_under("kvm")


def change_through_an_outside_link(chooser: Chooser) -> list[str]:
    """The folder `outside` is not mounted, so no watch on a mounted folder reports these."""
    pick = chooser.chance.choice
    inside = "r:" + pick([path for path, is_folder in chooser.paths.items() if not is_folder] or ["c"])
    outside = f"r:../../outside/{pick('ab')}"
    return pick(
        [
            [f"unlink {outside} 0", f"link {inside} {outside} 0"],
            [f"unlink {inside} 0", f"link {outside} {inside} 0"],
            [f"put {outside} {os.O_APPEND | os.O_NOFOLLOW} 10 {pick(range(251))}"],
            [f"put {outside} {os.O_TRUNC | os.O_NOFOLLOW} 10 {pick(range(251))}"],
            [f"chmod {outside} {pick(['0600', '0644', '0200'])}"],
            [f"rename {outside} {inside} 0"],
        ]
    )


BY_NAME: dict[Kind, int] = {
    Chooser.create: 8,
    Chooser.rewrite: 8,
    Chooser.replace: 6,
    Chooser.replace_folder: 3,
    Chooser.mkdir: 5,
    Chooser.symlink: 4,
    Chooser.unlink: 6,
    Chooser.rmdir: 3,
    Chooser.remove_tree: 2,
    Chooser.rename: 18,
    Chooser.chmod: 6,
    Chooser.utimens: 3,
    Chooser.truncate: 6,
}
BY_DESCRIPTOR: dict[Kind, int] = {Chooser.open: 6, Chooser.write: 8, Chooser.close: 1, Chooser.temporary_file: 2}
CHANGES: dict[str, dict[Kind, int]] = {
    "names": BY_NAME | BY_DESCRIPTOR,
    "links": BY_NAME | BY_DESCRIPTOR | {Chooser.link: 12, change_through_an_outside_link: 25},
    "mappings": BY_NAME | BY_DESCRIPTOR | {Chooser.map: 12, Chooser.store: 25},
}
EVERY_CHANGE = CHANGES["links"] | CHANGES["mappings"]
SEEDS = [1, *map(slow, range(2, 8))]
STEPS = 150
MOST_PATHS_LOOKED_AT = 30


@dataclass
class Trial:
    root: Path
    host: Caller
    guest: Caller
    witness: Caller
    chooser: Chooser
    holds_folders: bool
    history: deque[str]

    def change(self, weights: dict[Kind, int], *, by_guest: bool = False) -> list[str]:
        """Returns the paths that it named."""
        calls = self.chooser.choose(weights)
        who, caller = ("guest", self.guest) if by_guest else ("host", self.host)
        self.history += [f"{who}: {call} -> {answer}" for call, answer in zip(calls, caller.ask(calls), strict=True)]
        places = [word[2:] for call in calls for word in call.split() if word.startswith("r:")]
        return [path for path in places if not path.startswith("..")]

    def compare(self, calls: Sequence[str]) -> None:
        for call, observed, expected in zip(calls, self.guest.ask(calls), self.witness.ask(calls), strict=True):
            if observed != expected:
                lines = [*self.history, f"then: {call}", f"  Linux: {expected}", f"  guest: {observed}"]
                pytest.fail("\n".join(lines), pytrace=False)

    def look(self, changed: Sequence[str] = ()) -> None:
        """First at what changed, before another call can bring a cache up to date. Then twice at the rest too."""
        chance = self.chooser.chance
        paths = list(self.chooser.paths | paths_beneath(self.root))
        paths = chance.sample(paths, min(len(paths), MOST_PATHS_LOOKED_AT))
        first = [call for path in changed for call in self._looks(path)]
        rest = [call for path in ("", *paths) for call in self._looks(path)]
        rest += [call for slot in FILE_SLOTS for call in (f"fstat {slot}", f"pread {slot} 200000 0")]
        if self.holds_folders:
            for base in ("c", *FOLDER_SLOTS):
                rest += [f"{call} {base}:{path}" for call in ("stat", "list") for path in (".", "..")]
                rest += [f"lstat {base}:{up}{name}" for up in ("", "../") for name in NAMES]
            rest += ["getcwd", *(f"flist {slot}" for slot in FOLDER_SLOTS)]
        chance.shuffle(first)
        chance.shuffle(rest)
        self.compare([*first, *rest, *rest])

    def _looks(self, path: str) -> list[str]:
        pick = self.chooser.chance.choice
        calls = [f"{call} r:{path}" for call in ("stat", "lstat", "readlink", pick(["cat", "list"]))]
        return [*calls, f"access r:{path} {pick([0, 4, 1])}", f"stat r:{path}/{pick(NAMES)}"]

    def hold_something(self) -> None:
        chance = self.chooser.chance
        calls = self.chooser.choose({Chooser.hold_folder: 1}) if self.holds_folders else []
        if files := [path for path, is_folder in self.chooser.paths.items() if not is_folder]:
            calls.append(f"open {chance.choice(FILE_SLOTS)} r:{chance.choice(files)} {os.O_RDONLY} 0")
        self.history += [f"guest: {call}" for call in calls]
        self.compare(calls)

    def run(self, weights: dict[Kind, int], steps: int = STEPS, *, guest_writes: bool = False) -> None:
        chance = self.chooser.chance
        for _ in range(steps):
            if chance.random() < 0.2:
                self.hold_something()
            changed = []
            if guest_writes and chance.random() < 0.5:
                changed += self.change(BY_NAME, by_guest=True)
            for _ in range(chance.choice([1, 1, 1, 3])):
                changed += self.change(weights)
            self.look(changed)


Begin = Callable[..., Trial]


@pytest.fixture(params=[False, True], ids=["by_path", "held_folders"])
def holds_folders(request: pytest.FixtureRequest) -> bool:
    """Whether the guest also looks from its working directory and from open folders, which the host moves."""
    return bool(request.param)


@pytest.fixture
def begin(
    seed: int, holds_folders: bool, sandbox: Sandbox, native: Runner, programs: Programs, work: Path
) -> Iterator[Begin]:
    # A link in the root can lead one folder up, so that is mounted.
    program, mounted, root = programs.c(SOURCE), work / "mounted", work / "mounted" / "tree"

    def start(mode: str = "ro", wrapper: Sequence[str] = (), *, sandboxed: bool = True) -> Trial:
        host = stack.enter_context(start_caller(native, program, root, "--times"))
        host.ask(["mkdir c:mounted 0755", "mkdir r: 0755", "mkdir c:outside 0755", *first_tree(with_attributes=False)])
        host.ask([f"symlink {root}/a/b r:b/b"])
        runner = (
            sandbox(host_mount(mounted, mounted, mode), without=str(work), workdir=str(root)) if sandboxed else native
        )
        runner = replace(runner, prefix=(*runner.prefix[:-1], *wrapper, *runner.prefix[-1:]))
        guest = stack.enter_context(start_caller(runner, program, root, "--times"))
        witness = stack.enter_context(start_caller(native, program, root, "--times"))
        chooser = Chooser(seed, root, uses_held_folders=False)
        trial = Trial(root, host, guest, witness, chooser, holds_folders, deque(maxlen=20))
        trial.compare(["chdir r:a/a"] * holds_folders)
        trial.look()
        return trial

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("changes", CHANGES)
def test_the_guest_sees_each_change_at_once(begin: Begin, changes: str) -> None:
    begin().run(CHANGES[changes])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_guests_own_changes_hide_none_of_the_hosts(begin: Begin) -> None:
    begin("rw").run(EVERY_CHANGE, guest_writes=True)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("limit", "count"), [("watches", 4), slow("watches", 0), slow("instances", 0)])
@pytest.mark.needs_namespaces
def test_the_guest_sees_each_change_when_inotify_runs_out(begin: Begin, limit: str, count: int) -> None:
    # The limit belongs to the new user namespace, and binds those inside it. The host's stays as it is.
    script = (
        f'echo {count} >/proc/sys/user/max_inotify_{limit} && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"'
    )
    begin("rw", ("unshare", "--map-current-user", "--keep-caps", "sh", "-c", script, "sh")).run(EVERY_CHANGE)


@contextmanager
def _stopped(ancestor: int) -> Iterator[None]:
    """So that no service takes events from the queue."""
    family = [process.pid for process in process_tree(ancestor)]
    try:
        for pid in family:
            os.kill(pid, signal.SIGSTOP)
            status = Path(f"/proc/{pid}/status")
            wait_until(lambda status=status: "State:\tT" in status.read_text(), f"process {pid} has stopped")
        yield
    finally:
        for pid in reversed(family):
            os.kill(pid, signal.SIGCONT)


def _overflow_the_queue(folder: Path) -> None:
    """Each rename is two events, and no two in a row are alike, so the kernel merges none."""
    capacity = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    here, there = folder / "here", folder / "there"
    here.touch()
    for _ in range(capacity // 4 + 100):
        here.rename(there)
        there.rename(here)
    here.unlink()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_guest_sees_the_changes_that_an_overflowing_queue_dropped(begin: Begin) -> None:
    trial = begin()
    for stops in (True, False, True):
        trial.run(EVERY_CHANGE, steps=10)
        with _stopped(trial.guest.running.pid) if stops else ExitStack():
            _overflow_the_queue(trial.root)
            changed = [path for _ in range(12) for path in trial.change(EVERY_CHANGE)]
        trial.look(changed)
    trial.run(EVERY_CHANGE, steps=20)


@pytest.mark.not_under("kvm")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_native_guest_agrees_with_the_witness(begin: Begin) -> None:
    begin(sandboxed=False).run(EVERY_CHANGE, guest_writes=True)
