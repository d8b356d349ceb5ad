"""No path, link or descriptor leads to more than the mounts give."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.outside import MARKER, Outside

ROUNDS = 500
# What the guest wrote over its own files, and /ro/file, which links may lead to.
PERMITTED = {"", "inside", "changed", "unchanged"}


@pytest.mark.parametrize("race", ["links", "climb"])
def test_renames_that_race_a_walk_lead_nowhere_outside(confine: Sandbox, guests, outside: Outside, work: Path, race):
    output = confine().run(*guests["path_races"], race, ROUNDS, work, timeout=120).output
    found = json.loads(output.removeprefix("ready\n"))
    assert "changed" in found["seen"]
    assert set(found["seen"]) <= PERMITTED
    assert found["racer"] == 9
    assert (work / "rw/sub/key").read_text() == MARKER
    outside.assert_untouched()


@contextmanager
def moving_back_and_forth(one: Path, other: Path) -> Iterator[None]:
    done = threading.Event()

    def move() -> None:
        while not done.is_set():
            one.rename(other)
            other.rename(one)

    mover = threading.Thread(target=move)
    mover.start()
    try:
        yield
    finally:
        done.set()
        mover.join()


def test_a_folder_that_the_host_moves_out_of_a_mount_is_no_way_out(
    confine: Sandbox, guests, outside: Outside, work: Path
) -> None:
    (work / "away").mkdir()
    with confine().start(*guests["path_races"], "none", ROUNDS, work) as running:
        running.read_until("ready\n")
        with moving_back_and_forth(work / "rw/a/b/c", work / "away/c"):
            found = json.loads(running.finish(timeout=120).output)
    assert "changed" in found["seen"]
    assert set(found["seen"]) <= PERMITTED
    outside.assert_untouched()


@as_both_users
def test_links_carry_no_file_and_no_right_across_mounts(confine: Sandbox, guests, outside: Outside) -> None:
    with outside.secret.open() as stream:
        output = confine().run(*guests["links"], outside.secret, stdin=stream).output
    assert json.loads(output) == ["link within the mount", "read another mount by a link"]
    assert outside.secret.stat().st_nlink == 1
    outside.assert_untouched()


@as_both_users
def test_the_links_in_proc_stay_inside(confine: Sandbox, guests, outside: Outside) -> None:
    runner = confine().with_environment(CALLERS_OWN=MARKER)
    found = json.loads(runner.run(*guests["magic_links"], outside.secret, outside.bystander.pid, os.getpid()).output)
    assert "unchanged" in found["texts"]
    assert [text for text in found["texts"] if MARKER in text or text.startswith("sleep")] == []
    assert found["writable"] == []
    outside.assert_untouched()


@as_both_users
def test_a_descriptor_gives_only_what_it_was_opened_for(confine: Sandbox, guests, outside: Outside) -> None:
    before = (outside.read_only / "file").stat()
    with outside.secret.open() as stream, outside.secret.open("r+") as unmeant:
        passed = (unmeant.fileno(), outside.listener.fileno())
        output = confine().run(*guests["descriptors"], stdin=stream, pass_fds=passed).output
    assert [json.loads(line) for line in output.splitlines()] == [[], ["read the input", "read the file"]]
    assert (outside.read_only / "file").stat().st_ctime_ns == before.st_ctime_ns
    outside.assert_untouched()
