"""Overlays, and what `changes` makes of them."""

import json
import os
import random
import re
import signal
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.runner import Result, Runner
from tests.support.snapshots import snapshot

TREE = """
mkdir -p src/lib/deep src/old/inner src/.git src/redo src/becomes-file
cd src
printf 'one\\ntwo\\nthree\\n' >notes; echo a >lib/a; echo b >lib/deep/b; echo x >old/inner/x; echo head >.git/HEAD
echo stale >redo/stale; echo same >redo/same; echo f >becomes-folder; echo y >becomes-file/y; echo t >touched
echo 'echo hi' >tool; ln -s notes link
"""

EDITS = """
sed -i s/two/2/ notes; echo new >'lib/new file'; rm -r old; touch touched; chmod +x tool; ln -sf lib link
rm -r redo; mkdir redo; echo same >redo/same; printf fresh >redo/fresh
rm becomes-folder; mkdir becomes-folder; echo z >becomes-folder/z; rm -r becomes-file; echo file >becomes-file
mv lib/deep moved; mkdir empty
"""


@pytest.fixture
def source(native: Runner, work: Path) -> Path:
    assert native.shell(TREE).output == ""
    return work / "src"


def edit(cli: Runner, script: str, *flags: str) -> Result:
    return cli.run(
        "run", "-v", "src:/work:overlay", "-w", "/work", "--changes", "out", *flags, "--", "sh", "-ec", script
    )


def overlay(source: Path, **keys: str) -> dict[str, str]:
    return {"path": "/app", "type": "overlay", "source": str(source), **keys}


@as_both_users
def test_each_run_starts_from_the_source_which_never_changes(sandbox: Sandbox, source: Path) -> None:
    before, runner = snapshot(source), sandbox(overlay(source))
    assert (
        runner.shell(f"set -e; cd /app; {EDITS} cat notes moved/b; ls redo").output == "one\n2\nthree\nb\nfresh\nsame\n"
    )
    assert runner.shell("cat /app/notes; grep -c ' /app overlay rw' /proc/mounts").output == "one\ntwo\nthree\n1\n"
    assert snapshot(source) == before


def test_size_limits_what_is_written(sandbox: Sandbox, source: Path) -> None:
    script = "head -c 900k /dev/zero >/app/a && echo fits; head -c 900k /dev/zero >/app/b"
    result = sandbox(overlay(source, size="1M")).shell(script)
    assert result.stdout == "fits\n"
    assert "No space left on device" in result.stderr


def test_a_folder_of_the_source_is_renamed(sandbox: Sandbox, source: Path) -> None:
    script = "cd /app; perl -e 'rename(q(lib), q(l)) or die'; cat l/deep/b; test ! -e lib"
    assert sandbox(overlay(source)).shell(script).output == "b\n"


def test_hidden_paths_stay_hidden(sandbox: Sandbox, source: Path) -> None:
    runner = sandbox(overlay(source), {"path": "/app/lib/a", "type": "hidden"})
    result = runner.shell("cd /app; mv lib other; cat lib/a other/a")
    assert (result.status, result.stdout) == (1, "")


def test_a_file_as_the_source_is_refused(sandbox: Sandbox, source: Path) -> None:
    result = sandbox(overlay(source / "notes")).run("true")
    assert result.status == 125
    assert "Not a directory" in result.stderr


@as_both_users
def test_applying_gives_what_the_same_edits_give_natively(cli: Runner, native: Runner, source: Path) -> None:
    before = snapshot(source)
    assert native.shell(f"set -e; cp -a src direct; cp -a src patched; cd direct; {EDITS}").output == ""
    assert edit(cli, f"{EDITS} echo evil >.git/hook; rm .git/HEAD; mkfifo pipe").output == ""
    assert snapshot(source) == before

    assert cli.run("changes", "list", "out").output.splitlines() == [
        "deleted  /work/.git/HEAD  (apply skips it: .git)",
        "added    /work/.git/hook  (apply skips it: .git)",
        "modified /work/becomes-file",
        "deleted  /work/becomes-file/y",
        "modified /work/becomes-folder/",
        "added    /work/becomes-folder/z",
        "added    /work/empty/",
        "deleted  /work/lib/deep/",
        "deleted  /work/lib/deep/b",
        "added    /work/lib/new file",
        "modified /work/link -> lib",
        "added    /work/moved/",
        "added    /work/moved/b",
        "modified /work/notes",
        "deleted  /work/old/",
        "deleted  /work/old/inner/",
        "deleted  /work/old/inner/x",
        "added    /work/pipe  (apply skips it: special file)",
        "added    /work/redo/fresh",
        "deleted  /work/redo/stale",
        "modified /work/tool  (mode 644 to 755)",
    ]
    patch = cli.run("changes", "diff", "out").output
    assert "--- a/notes\n+++ b/notes\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n" in patch
    assert native.shell("cd patched && git apply && mkdir empty", text=patch).output == ""
    expected = snapshot(source.with_name("direct"))
    assert snapshot(source.with_name("patched")) == expected

    assert "skipped 2 changes in .git" in cli.run("changes", "apply", "out").stderr
    assert snapshot(source) == expected
    assert "applied 0 changes" in cli.run("changes", "apply", "out").stderr
    assert native.shell("rm -r out </dev/null").output == ""


def test_conflicts_are_named_and_nothing_changes(cli: Runner, native: Runner, source: Path, work: Path) -> None:
    assert edit(cli, f"{EDITS} echo 1 >lib/a; echo 1 >created; echo more >>touched").output == ""
    outside = "mkdir outside; cd src; echo mine >>notes; echo 2 >created; rm touched; echo n >old/inner/new"
    assert native.shell(f"{outside}; mv lib ../outside; ln -s ../outside/lib lib").output == ""
    before = snapshot(source), snapshot(work / "outside")
    result = cli.run("changes", "apply", "out")
    assert result.status == 1
    for conflict in (
        "notes was changed",
        "created was created",
        "touched was deleted",
        "old/inner has new files",
        "lib/a was deleted",
        "lib/new file is in a folder that was deleted or replaced",
    ):
        assert f"conflict: {source}/{conflict} since the run began" in result.stderr
    assert (snapshot(source), snapshot(work / "outside")) == before


def test_hostile_changes_stay_inside_and_off_the_terminal(
    cli: Runner, native: Runner, source: Path, work: Path
) -> None:
    assert (
        native.shell("mkdir outside; ln -s ../outside src/way; echo s >src/set-id; chmod 4755 src/set-id").output == ""
    )
    script = f"""
        rm way; mkdir way; echo in >way/file; rm -r lib; ln -s {work}/outside lib; ln -s /etc/passwd leak
        printf '\\033]0;title\\007\\r\\n' >"$(printf 'a\\033[2J\\nadded b')"
        mkdir -p sub/.GIT/hooks shut/in; echo x >sub/.GIT/hooks/h; echo hidden >shut/in/file
        chmod 0 shut/in/file shut/in shut
        echo w >world; chmod 777 world; chmod u+s world || true; mv set-id renamed; truncate -s 1T sparse
        echo >old/new; python3 -c 'import os; os.setxattr("old", "user.overlay.opaque", b"y")' || true
    """
    assert "set-ID file would work on the host" in edit(cli, script).stderr
    listing, patch = cli.run("changes", "list", "out").output, cli.run("changes", "diff", "out").output
    assert "added    /work/a\\x1b[2J\\nadded b\n" in listing
    assert "+\\x1b]0;title\\x07\\r\n" in patch
    assert "+hidden\n" in patch
    assert "root:" not in patch
    assert all(letter.isprintable() or letter in "\n\t" for letter in listing + patch)

    assert native.shell("echo unrelated >>src/notes").output == ""
    assert cli.run("changes", "apply", "out").output == ""
    assert (source / "sparse").stat().st_blocks == 0
    assert os.listdir(work / "outside") == []
    assert (source / "way/file").read_text() == "in\n"
    assert (source / "old/inner/x").exists()
    assert os.listdir(source / "sub") == []
    assert [(source / name).stat().st_mode & 0o7777 for name in ("world", "renamed")] == [0o755, 0o755]


def sized_policy(work: Path) -> tuple[str, ...]:
    mount = {"path": "/work", "type": "overlay", "source": "src", "size": "1M"}
    (work / "sized.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], "filesystem": [mount]}))
    return "run", "-p", "sized.yaml", "-w", "/work", "--changes", "out", "--", "sh", "-c"


@as_both_users
def test_an_overlay_with_a_size_is_saved_as_the_run_ends(cli: Runner, native: Runner, source: Path, work: Path) -> None:
    script = f"{EDITS} head -c 600k /dev/zero >big; ln big twin; mkdir -p shut; ln big shut/big; chmod 500 shut"
    assert native.shell(f"set -e; cp -a src direct; cd direct; {script}").output == ""
    result = cli.run(*sized_policy(work), f"{script}; cp big over; rm over; exit 3")
    assert result.status == 3
    assert "No space left on device" in result.stderr
    assert (work / "out/0/upper/big").stat().st_nlink == 3
    assert cli.run("changes", "apply", "out").output == ""
    assert snapshot(source) == snapshot(work / "direct")


@as_both_users
def test_what_the_workload_closed_to_its_owner_is_saved(cli: Runner, source: Path, work: Path) -> None:
    script = "mkdir shut; echo kept >shut/file; ln shut/file twin; mkfifo fifo; rm notes; chmod 0 twin shut"
    assert cli.run(*sized_policy(work), script).output == ""
    assert "+kept" in cli.run("changes", "diff", "out").output
    assert cli.run("changes", "apply", "out").status == 0
    assert [(source / name).stat().st_mode & 0o777 for name in ("shut", "twin")] == [0, 0]


def test_an_overlay_with_a_size_is_saved_after_a_kill(cli: Runner, source: Path, work: Path) -> None:
    with cli.start(*sized_policy(work), "echo kept >new; echo ready; read line") as running:
        running.read_until("ready\n")
        os.killpg(running.pid, signal.SIGKILL)
        running.finish()
    assert cli.run("changes", "list", "out").output == "added    /work/new\n"


@needs_root
@pytest.mark.parametrize("foreign", ["redo", "late"])
def test_a_failure_half_way_is_undone_and_can_be_retried(
    cli: Runner, native: Runner, source: Path, foreign: str
) -> None:
    assert native.shell(f"set -e; mkdir src/late; cp -a src direct; cd direct; {EDITS} echo >late/new").output == ""
    assert edit(cli, f"{EDITS} echo >late/new").output == ""
    os.chown(source / foreign, 0, 0)
    before = snapshot(source)
    assert re.search(
        f"cannot change {source}/{foreign}/.*: Permission denied", cli.run("changes", "apply", "out").stderr
    )
    assert snapshot(source) == before
    os.chown(source / foreign, native.identity.uid, native.identity.gid)
    assert cli.run("changes", "apply", "out").output == ""
    assert snapshot(source) == snapshot(source.with_name("direct"))


def test_random_edits_apply_as_they_would_natively(cli: Runner, native: Runner, work: Path) -> None:
    chance = random.Random(7)
    steps = ["echo {n} >>{0}", "mkdir -p {0}", "mkdir -p {0}", "rm -rf {0}", "rm -rf {0}; mkdir {0}", "chmod 7{m} {0}"]
    steps += ["rm -rf {0}; echo {n} >{0}", "test -e {1} || cp -a {0} {1}", "rm -rf {0}; ln -s /nowhere/{n} {0}"]

    def script(trees: int) -> str:
        def step(tree: int) -> str:
            paths = ["/".join([str(tree), *chance.choices("ab", k=chance.randint(1, 3))]) for _ in range(2)]
            return chance.choice(steps).format(*paths, n=chance.randrange(3), m=chance.choice(["00", "55"]))

        return "; ".join(f"mkdir -p {tree}/a/a; " + "; ".join(step(tree) for _ in range(8)) for tree in range(trees))

    first, second = script(20), script(20)
    native.shell(f"mkdir src; cd src; {first}; cd ..; cp -a src direct; cd direct; {second}")
    assert snapshot(work / "src") != snapshot(work / "direct")
    assert edit(cli, f"set +e; {second}; true").output == ""
    assert cli.run("changes", "apply", "out").output == ""
    assert snapshot(work / "src") == snapshot(work / "direct")


def test_a_folder_stays_for_the_git_in_it(cli: Runner, native: Runner, source: Path) -> None:
    assert native.shell("mkdir src/old/.git; echo h >src/old/.git/HEAD; chmod 555 src/old/inner").output == ""
    assert edit(cli, "chmod u+w old/inner; rm -r old").output == ""
    assert cli.run("changes", "apply", "out").output == ""
    assert list(snapshot(source / "old")) == [".git", ".git/HEAD"]


def test_changes_survive_a_kill_and_are_locked_until_then(cli: Runner, source: Path, work: Path) -> None:
    flags = ("-v", "src:/work:overlay", "-v", ".:/all:rw", "--changes", "out")
    script = "echo kept >/work/new; echo '{}' >/all/out/changes.json; echo ready; read line"
    with cli.start("run", *flags, "--", "sh", "-c", script) as running:
        running.read_until("ready\n")
        assert "is in use" in cli.run("changes", "apply", "out").stderr
        running.process.kill()
        assert "the path is hidden" in running.finish().stderr
    assert json.loads(cli.run("changes", "list", "out", "--format", "json").output) == [
        {
            "change": "added",
            "type": "file",
            "path": "/work/new",
            "source": f"{source}/new",
            "mode": "0644",
            "target": None,
            "skipped": None,
        }
    ]
    assert "out is not empty" in edit(cli, "true").stderr


@needs_root
@pytest.mark.parametrize("identity", [ROOT], ids=["root"])
def test_root_applies_a_host_users_changes_with_the_sources_owner(cli: Runner, native: Runner, source: Path) -> None:
    assert native.shell("chown -R nobody:nogroup src").output == ""
    assert edit(cli, "echo new >new; echo more >>notes", "--host-user", "nobody").output == ""
    assert cli.run("changes", "apply", "out").output == ""
    assert [(source / name).owner() for name in ("new", "notes")] == ["nobody", "nobody"]
