"""`changes` with paths, what it sums up, and the same from Python."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from liteshield import LiteShieldError
from liteshield.changes import AppliedOverlay, Changes
from tests.support.identity import ORDINARY, ROOT, Identity
from tests.support.runner import Runner
from tests.support.snapshots import snapshot

TREE = """
mkdir -p src/lib src/modules/old src/build; cd src; echo a >lib/a; echo b >lib/b; echo f >becomes-folder
echo o >modules/old/o; echo k >build/kept; printf 'modules/\\r\\n/build\\n*.log\\n!wanted.log\\n' >.gitignore
git init -q; git add .; git add -f build/kept; echo .env >.git/info/exclude
"""
EDITS = """
echo 1 >>lib/a; echo 2 >>lib/b; rm -r modules/old; mkdir modules/new; echo n >modules/new/n; echo 3 >>build/kept
echo l >lib/x.log; echo w >wanted.log; echo e >.env; echo sly >>.gitignore; echo s >sly; git add lib/a
"""


@pytest.fixture
def identity() -> Identity:
    """The tests' own, since they also read the changes in this process."""
    return ROOT if os.geteuid() == 0 else ORDINARY


def edit(cli: Runner, script: str, source: str = "src") -> Changes:
    flags = ("-v", f"{source}:/work:overlay", "-w", "/work", "--changes", "out")
    assert cli.run("run", *flags, "--", "sh", "-ec", script).output == ""
    return Changes(cli.directory / "out")


@pytest.fixture
def source(native: Runner, work: Path) -> Path:
    assert native.shell(TREE).output == ""
    return work / "src"


def test_what_the_sources_git_ignores_is_one_line(cli: Runner, source: Path) -> None:
    changes = edit(cli, EDITS)
    assert cli.run("changes", "list", "out").output.splitlines() == [
        "modified /work/.gitignore",
        "modified /work/build/kept",
        "modified /work/lib/a",
        "modified /work/lib/b",
        "added    /work/sly",
        "added    /work/wanted.log",
        "and      6 changes that Git ignores: /work/.env, /work/lib/x.log, /work/modules/"
        "  (--all lists them, and apply takes them)",
        "and      3 changes to Git's own data  (`changes fetch` brings the commits)",
    ]
    assert len(cli.run("changes", "list", "out", "--all").output.splitlines()) == len(changes.list()) == 15
    assert cli.run("changes", "list", "out", "modules/new/n", ".env").output.split()[1::2] == [
        "/work/.env",
        "/work/modules/new/n",
    ]
    result = cli.run("changes", "diff", "out", "/work/lib")
    assert [line for line in result.output.splitlines() if line.startswith("+++")] == ["+++ b/lib/a", "+++ b/lib/b"]
    assert "left out 1 change that Git ignores: /work/lib/x.log" in result.stderr
    assert "+++ b/lib/x.log" in cli.run("changes", "diff", "out", "--all").output

    # The rule that the workload has added does not count once it is in the source either.
    changes.apply(".gitignore")
    assert [entry.ignored for entry in changes.list("sly")] == [None]
    changes.apply()
    assert (source / "modules/new/n").exists()


@pytest.mark.slow
def test_a_part_of_a_checkout_has_the_rules_from_above(cli: Runner, source: Path) -> None:
    entries = edit(cli, "touch x.log build", "src/lib").list()
    assert [(entry.path, entry.ignored) for entry in entries] == [("/work/build", None), ("/work/x.log", "/work/x.log")]


def test_random_rules_ignore_what_git_does(cli: Runner, native: Runner, work: Path) -> None:
    chance, names = random.Random(20), ["a", "b", "ab", "é"]

    def pattern() -> str:
        body = "/".join(chance.choices([*names, "*", "**", "?", "a*", "[ab]", "??"], k=chance.choice([1, 1, 2, 3])))
        return chance.choice(["", "", "!"]) + chance.choice(["", "", "/"]) + body + chance.choice(["", "", "/", " "])

    files = []
    for tree in range(30):
        (work / f"src/{tree}/a").mkdir(parents=True)
        for folder in ("", "a"):
            (work / f"src/{tree}/{folder}/.gitignore").write_text("\n".join(pattern() for _ in range(4)))
        files += [f"{tree}/{first}/{second}/{third}" for first in "ab" for second in "ab" for third in names]
        files += [f"{tree}/{folder}{name}" for folder in ("", "a/") for name in ("ab", "é")]
    making = f"mkdir -p {' '.join({os.path.dirname(path) for path in files})}; touch {' '.join(files)}"
    assert native.shell("git init -q src").output == ""
    entries = [entry for entry in edit(cli, making).list() if entry.type == "file"]
    listing = native.shell(f"cd src; {making}; git ls-files -z --others --exclude-standard").output
    expected = {f"/work/{path}" for path in files} & {f"/work/{path}" for path in listing.split("\0")}
    assert 100 < len(expected) < len(files) - 100
    assert {entry.path for entry in entries if not entry.ignored} == expected


def test_applying_in_parts_gives_the_whole(cli: Runner, native: Runner, source: Path) -> None:
    script = "echo 1 >>lib/a; echo 2 >>lib/b; chmod 700 lib; rm -r modules becomes-folder; "
    script += "mkdir -p becomes-folder/new; echo x >becomes-folder/new/x; echo y >becomes-folder/y"
    assert native.shell(f"set -e; cp -a src direct; cd direct; {script}").output == ""
    changes, before = edit(cli, script), snapshot(source)
    with pytest.raises(LiteShieldError, match='have no path "lib/c"'):
        changes.apply(["lib/a", "lib/c"])
    assert (changes.list([]), changes.diff([]), changes.apply([])) == ([], b"", [AppliedOverlay(str(source), 0)])
    assert snapshot(source) == before
    changes.notes.clear()
    assert changes.apply(source / "lib/a") == [AppliedOverlay(str(source), 1)]
    assert changes.notes == [f"applied 1 change to {source}"]
    assert cli.run("changes", "apply", "out", "/work/becomes-folder/new/x", "./modules/old/").status == 0
    after = snapshot(source)
    assert {path for path in {*before, *after} if before.get(path) != after.get(path)} == {
        "lib/a",
        "becomes-folder",
        "becomes-folder/new",
        "becomes-folder/new/x",
        "modules/old",
        "modules/old/o",
    }
    assert cli.run("changes", "apply", "out", "--all").status == 0
    assert snapshot(source) == snapshot(source.with_name("direct"))


@pytest.mark.slow
def test_a_conflict_elsewhere_does_not_stop_the_chosen_paths(cli: Runner, source: Path) -> None:
    changes = edit(cli, "echo 1 >>lib/a; echo 2 >>lib/b")
    (source / "lib/b").write_text("mine")
    with pytest.raises(LiteShieldError, match="lib/b was changed"):
        changes.apply("lib")
    changes.apply("lib/a")
    assert [(source / "lib" / name).read_text() for name in "ab"] == ["a\n1\n", "mine"]


def test_pythons_diff_is_exact(cli: Runner, source: Path) -> None:
    patch = edit(cli, r"printf 'caf\351\r\n\033[0m' >lib/a").diff()
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=source, check=True)
    assert (source / "lib/a").read_bytes() == b"caf\xe9\r\n\x1b[0m"
