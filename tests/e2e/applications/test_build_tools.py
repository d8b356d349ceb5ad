"""Git and parallel make."""

from pathlib import Path

import pytest

from tests.support.identity import as_both_users
from tests.support.programs import Programs
from tests.support.runner import Comparison

pytestmark = [as_both_users, pytest.mark.also_under("kvm")]

HISTORY = """
    set -e
    export GIT_AUTHOR_DATE='2020-01-01T00:00Z' GIT_COMMITTER_DATE='2020-01-01T00:00Z' HOME=$PWD
    git config --global user.name Test; git config --global user.email test@example.org
    git init -q -b main origin; cd origin
    mkdir folder; seq 30000 | split -l 1000 - folder/part; ln -s folder/partaa link
    for number in 1 2 3; do echo $number >>link; git add .; git commit -qm "Change $number"; done
    git gc -q; cd ..
"""


@pytest.mark.parametrize("origin", ["origin", "file://$PWD/origin"], ids=["by_links", "by_packs"])
def test_git_clones_and_pushes(origin: str, same_as_native: Comparison) -> None:
    script = f"""{HISTORY}
        git clone -q {origin} copy; diff -r -x .git origin copy; cd copy; git fsck --strict; git status --short
        git rm -q link; git commit -qm Remove; git push -q origin HEAD:topic
        git -C ../origin log --format='%s %H' topic
    """
    subjects = [line.rpartition(" ")[0] for line in same_as_native("sh", "-c", script).output.splitlines()]
    assert subjects == ["Remove", "Change 3", "Change 2", "Change 1"]


@pytest.fixture
def makefile(programs: Programs, application_sources: Path) -> Path:
    return programs.copy(application_sources / "parallel.mk")


def test_make_builds_in_parallel_and_then_only_what_changed(makefile: Path, same_as_native: Comparison) -> None:
    make = f"make -f {makefile} -j4 --no-print-directory"
    script = f"{make} >log && ./sum && {make} -q sum && touch -d @0 part3.o && {make} sum && ./sum"
    assert same_as_native("sh", "-c", script).output == "21\ncompiling part3.c\nlinking\n21\n"


def test_make_keeps_the_output_of_simultaneous_jobs_apart(makefile: Path, same_as_native: Comparison) -> None:
    output = same_as_native("sh", "-c", f"make -s -f {makefile} -j2 -O meeting | paste - - | sort").output
    assert output == "left arrives\tleft leaves\nright arrives\tright leaves\n"
