"""What the runtime remembers about a cached mount, or opens ahead there, does not change any answer."""

from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.programs import Programs
from tests.support.runner import Runner


@pytest.fixture
def runner(sandbox: Sandbox, native: Runner, work: Path) -> Runner:
    files = "for name in a b c d e f g h; do echo $name >tree/$name; done; chmod 600 tree/*"
    assert native.shell(f"mkdir tree private; {files}; cp /bin/true private; chmod 700 private").output == ""
    return sandbox(host_mount(work, work, consistency="cached"), user="root", users=["4001"])


@pytest.fixture
def script(programs: Programs, sources: Path) -> Path:
    return programs.copy(sources / "cached_mount.py")


def test_one_users_lookups_do_not_open_a_directory_to_another(runner: Runner, script: Path) -> None:
    assert runner.run("python3", script, "lookups").output.split() == ["EACCES"] * 4


def test_files_opened_ahead_do_not_survive_a_change_of_user(runner: Runner, script: Path) -> None:
    assert runner.run("python3", script, "change_of_user").output.split() == ["EACCES"] * 3


def test_a_child_does_not_keep_the_lock_of_a_file_opened_ahead(runner: Runner, script: Path) -> None:
    assert runner.run("python3", script, "locks").output.split() == ["ok"] * 3
