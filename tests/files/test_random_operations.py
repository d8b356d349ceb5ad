"""Random operations on private files give what they do on the kernel's tmpfs, call by call."""

import errno
import functools
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.files.calls import SOURCE, Chooser, Kind, first_tree, paths_beneath, start_caller
from tests.support.identity import Identity
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.slow import slow

pytestmark = [pytest.mark.also_under("kvm"), pytest.mark.always_under("kvm")]

STEPS = 1500
WEIGHTS: dict[Kind, int] = {
    Chooser.create: 25,
    Chooser.rewrite: 15,
    Chooser.replace: 5,
    Chooser.replace_folder: 3,
    Chooser.mkdir: 20,
    Chooser.symlink: 8,
    Chooser.link: 15,
    Chooser.unlink: 12,
    Chooser.rmdir: 10,
    Chooser.remove_tree: 2,
    Chooser.rename: 45,
    Chooser.chmod: 15,
    Chooser.utimens: 25,
    Chooser.truncate: 15,
    Chooser.open: 30,
    Chooser.open_and_unlink: 5,
    Chooser.temporary_file: 6,
    Chooser.close: 3,
    Chooser.write: 30,
    Chooser.seek: 8,
    Chooser.hold_folder: 10,
    Chooser.map: 12,
    Chooser.store: 20,
    Chooser.attribute: 30,
    Chooser.look_by_name: 110,
    Chooser.look_at_what_is_held: 70,
    Chooser.fork: 1,
}


@dataclass(frozen=True)
class Recording:
    first_tree: list[str]
    calls: list[str]
    answers: list[str]


def _has_attributes(folder: Path) -> bool:
    """A tmpfs has them since Linux 6.6."""
    try:
        os.setxattr(folder, "user.trial", b"")
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        return False
    return True


@functools.cache
def _record_on_tmpfs(seed: int, program: Path, identity: Identity) -> Recording:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as home:
        assert subprocess.check_output(["stat", "--file-system", "--format=%T", home]) == b"tmpfs\n"
        os.chown(home, identity.uid, identity.gid)
        root = Path(home).resolve() / "tree"
        has_attributes = _has_attributes(root.parent)
        weights = WEIGHTS if has_attributes else WEIGHTS | {Chooser.attribute: 0}
        with start_caller(Runner(identity, root.parent), program, root) as linux:
            recording = Recording(["mkdir r: 0755", *first_tree(with_attributes=has_attributes)], [], [])
            linux.ask(recording.first_tree)

            def record(calls: list[str]) -> None:
                recording.calls.extend(calls)
                recording.answers.extend(linux.ask(calls))

            chooser = Chooser(seed, root)
            record(["chdir r:a"])
            for _ in range(STEPS):
                record(chooser.choose(weights))
            for path in paths_beneath(root):
                record([f"lstat r:{path}", f"access r:{path} 7", f"chmod r:{path} 0700"])
                record([f"{call} r:{path}" for call in ("cat", "list", "readlink", "listxattr")])
    return recording


def _agree(call: str, expected: str, observed: str, backend: str) -> bool:
    # Kernels differ in which fault of such a rename they name first.
    if re.match(r"rename .*/ ", call) and observed == "ENOTDIR" and expected in ("EINVAL", "ENOTEMPTY"):
        return True
    # One link is how an overlay says that it does not count a folder's.
    if backend in ("overlay", "changes") and re.match(r"folder \S+ links=1\b", observed):
        expected = re.sub(r"links=[1-9]\d*", "links=1", expected)
    return expected == observed


def _describe(recording: Recording, step: int, observed: str) -> str:
    """The calls before the wrong one, and the earlier ones that succeeded with one of its paths or slots."""
    words = set(recording.calls[step].split()[1:3])
    history = [f"{call} -> {answer}" for call, answer in zip(recording.calls, recording.answers, strict=True)]
    related = [at for at in range(step) if words & set(history[at].split()[1:3]) and "-> E" not in history[at]]
    shown = sorted({*related[-12:], *range(max(0, step - 6), step + 1)})
    return "\n".join([*(f"{at:5} {history[at]}" for at in shown), f"but the guest got: {observed}"])


@pytest.mark.parametrize("seed", [1, 2, *map(slow, range(3, 21))])
@pytest.mark.parametrize(
    "backend", [pytest.param("native", marks=pytest.mark.not_under("kvm")), "mount", "tmpfs", "overlay", "changes"]
)
def test_each_call_gives_what_it_does_on_the_kernels_tmpfs(
    backend: str, seed: int, guest: Runner, native: Runner, programs: Programs, work: Path
) -> None:
    program, root = programs.c(SOURCE), work / "tree"
    recording = _record_on_tmpfs(seed, program, native.identity)
    failures = sum(answer.startswith("E") for answer in recording.answers)
    assert 0.1 < failures / len(recording.answers) < 0.6, "the calls should try both success and failure"

    if backend != "tmpfs":
        with start_caller(native, program, root) as host:
            host.ask(recording.first_tree)
    source = _snapshot(native)
    with start_caller(guest, program, root) as caller:
        if backend == "tmpfs":
            caller.ask(recording.first_tree)
        answers = caller.ask(recording.calls)
    steps = zip(recording.calls, recording.answers, answers, strict=True)
    wrong = [number for number, step in enumerate(steps) if not _agree(*step, backend)]
    if wrong:
        later = [f"{at:5} {recording.calls[at]} -> {recording.answers[at]}, but {answers[at]}" for at in wrong[1:13]]
        heading = f"{len(wrong) - 1} later answers differ too, perhaps because of that one"
        pytest.fail("\n".join([_describe(recording, wrong[0], answers[wrong[0]]), heading, *later]), pytrace=False)
    if backend not in ("native", "mount"):
        assert _snapshot(native) == source


def _snapshot(native: Runner) -> str:
    return native.run("find", ".", "-mindepth", "1", "-printf", "%p %y %m %s %n %T@ %C@\n").output
