"""`changes fetch` brings a run's commits out, and trusts nothing else in its repository."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.identity import ROOT, needs_root
from tests.support.runner import Result, Runner
from tests.support.slow import slow
from tests.support.snapshots import snapshot

# Scripts start with this, natively and in a sandbox.
PRELUDE = """
export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.org GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.org
commit() { echo "$1" >"$1"; git add "$1"; git commit -qm "$1"; }
"""
OVERLAY = ("-v", "src:/work:overlay", "-w", "/work", "--changes", "out")


@dataclass(frozen=True)
class Checkout:
    cli: Runner
    native: Runner

    def on_host(self, script: str, folder: str = "src") -> str:
        return self.native.shell(f"set -e; {PRELUDE} cd {folder}; {script}").output

    def in_sandbox(self, script: str, *flags: str) -> str:
        return self.cli.run("run", *OVERLAY, *flags, "--", "sh", "-ec", PRELUDE + script).output

    def fetch(self, *flags: str) -> Result:
        return self.cli.run("changes", "fetch", "out", *flags)

    def fetched(self) -> list[str]:
        """Each ref with its commit's subject, from a repository that is sound."""
        listing = "git for-each-ref --format='%(refname:lstrip=2) %(subject)' refs/liteshield"
        return self.on_host(f"git fsck --strict --no-dangling; {listing}").splitlines()


@pytest.fixture
def checkout(cli: Runner, native: Runner) -> Checkout:
    made = Checkout(cli, native)
    made.on_host("git init -qb main src; cd src; commit one; git branch old; commit two", ".")
    return made


def test_branches_tags_and_a_detached_head_come_out(checkout: Checkout, work: Path) -> None:
    checkout.in_sandbox(
        "commit three; git tag -am release v1; git checkout -qb fix/ü old; commit four; git checkout -q --detach;"
        "commit five"
    )
    checkout.on_host("commit meanwhile")
    before = checkout.on_host("git for-each-ref refs/heads refs/tags; git status --short; ls")
    lines = [line.split() for line in checkout.fetch().output.splitlines()]
    names = ["HEAD", "fix/ü", "main", "tags/v1"]
    assert [(state, ref) for state, _, ref in lines] == [("new", f"liteshield/{name}") for name in names]
    assert checkout.fetched() == ["HEAD five", "fix/ü four", "main three", "tags/v1 release"]
    assert checkout.on_host("git for-each-ref refs/heads refs/tags; git status --short; ls") == before
    assert checkout.on_host("git merge -q --no-edit liteshield/fix/ü; cat four") == "four\n"
    assert sorted(path.name for path in (work / "out").iterdir()) == ["0", "changes.json"]


def test_a_commit_that_deletes_a_hidden_file_is_pointed_out(checkout: Checkout) -> None:
    checkout.in_sandbox("echo new >new; git add -A; git commit -qm all", "--hide", "one")
    notes = checkout.fetch().stderr
    assert "the commits change or delete /work/one, which was hidden" in notes
    assert "/work/new" not in notes


def test_so_is_one_that_deletes_what_a_hidden_mount_covers(checkout: Checkout, work: Path) -> None:
    checkout.on_host("mkdir keys; for n in $(seq 12); do echo >keys/$n; done; git add -A; git commit -qm keys")
    (work / "p.yaml").write_text("version: 1\nextends: [base]\nfilesystem: [{path: /work/keys, type: hidden}]\n")
    checkout.in_sandbox("git commit -qam all", "-p", "p.yaml")
    notes = checkout.fetch().stderr
    assert "/work/keys/1, which was hidden" in notes
    assert "and 2 more" in notes


@pytest.mark.slow
def test_a_later_fetch_moves_the_refs_and_keeps_what_they_held(checkout: Checkout, work: Path) -> None:
    checkout.in_sandbox("git status")
    assert "no branch, tag or commit that the source lacks" in checkout.fetch().stderr
    first = checkout.in_sandbox("commit three; git rev-parse HEAD", "--resume").strip()
    assert checkout.fetch().output == f"new      {first[:12]} liteshield/main\n"
    assert checkout.fetch().output == f"same     {first[:12]} liteshield/main\n"
    second = checkout.in_sandbox("git commit -q --amend -m again; git gc -q; git rev-parse HEAD", "--resume").strip()
    assert json.loads(checkout.fetch("--format", "json").output) == [
        {
            "repository": f"{work}/src/.git",
            "name": "refs/heads/main",
            "ref": "refs/liteshield/main",
            "object": second,
            "previous": first,
        }
    ]
    assert checkout.on_host("git rev-parse liteshield/main@{1}") == f"{first}\n"
    assert "cannot be part of a ref's name" in checkout.fetch("--into", "../heads").stderr
    assert "no ref was changed" in checkout.fetch("--into", "main").stderr
    assert checkout.fetch("--into", "job.7").status == 0
    assert checkout.fetched() == ["job.7/main again", "main again"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "making",
    [
        "git clone -q --depth 1 file://$PWD/first src",
        "git clone -q --shared first src",
        "git init -qb main --object-format=sha256 src; cd src; commit one; git gc -q",
    ],
    ids=["shallow", "borrowing", "sha256"],
)
def test_other_kinds_of_repository(checkout: Checkout, work: Path, making: str) -> None:
    checkout.on_host(f"mv src first; {making}", ".")
    checkout.in_sandbox("commit three", "-v", f"first:{work}/first")
    assert checkout.fetch().status == 0
    assert checkout.fetched() == ["main three"]


@pytest.mark.slow
def test_submodules_and_nested_repositories_get_their_own_commits(checkout: Checkout) -> None:
    checkout.on_host(
        "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library; git commit -qm sub;"
        "git clone -q ../library nested; git clone -q ../library gone"
    )
    checkout.in_sandbox("(cd library; commit inner); (cd nested; commit beside); rm -rf gone")
    result = checkout.fetch()
    assert len(result.output.splitlines()) == 2
    assert "left out /work/gone/.git" in result.stderr
    subjects = checkout.on_host("for each in library nested; do git -C $each log -1 --format=%s liteshield/main; done")
    assert (subjects, checkout.fetched()) == ("inner\nbeside\n", [])


@pytest.mark.parametrize("engine", ["userspace", slow("host", marks=[pytest.mark.needs_namespaces])])
def test_no_hook_or_setting_runs(checkout: Checkout, work: Path, engine: str) -> None:
    checkout.on_host("git config core.hooksPath hooks; git config core.fsmonitor hooks/any")
    script = f"""
    commit three; git replace HEAD old; mkdir hooks
    printf '#!/bin/sh\\ntouch {work}/ran\\n' >hooks/any; chmod +x hooks/any
    cp hooks/any hooks/reference-transaction; cp hooks/any .git/hooks/reference-transaction
    git config uploadpack.packObjectsHook /work/hooks/any; echo '[broken' >>.git/config
    """
    checkout.in_sandbox(script, "--engine", engine)
    for command in ("apply", "list", "fetch"):
        assert checkout.cli.run("changes", command, "out").status == 0
    assert not (work / "ran").exists()
    assert checkout.on_host("git log --format=%s liteshield/main") == "three\ntwo\none\n"


_LOOSE = 'loose() { echo .git/objects/$(git rev-parse "$1" | sed "s|..|&/|"); }; '
_BAD_TREE = "tree=$(printf '100644 blob %s\\t.git\\n' $(git rev-parse HEAD:one) | git mktree)"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"{_BAD_TREE}; git branch bad $(git commit-tree -m bad $tree)", "hasDotgit"),
        slow("commit three; commit four; cp -f $(loose HEAD:three) $(loose HEAD:four)", "cannot fetch"),
        slow("commit three; rm -f $(loose HEAD:three)", "unable to read"),
        slow("git rev-parse HEAD:one >.git/refs/heads/blob", "expected commit type"),
        ("echo {other}/.git/objects >.git/objects/info/alternates; echo {secret} >.git/refs/heads/x", "bad ref"),
        slow("ln -s {other}/.git/refs/heads/main .git/refs/heads/x", "a link, which is not followed"),
        slow("rm -r .git/objects/pack; ln -s {other}/.git/objects/pack .git/objects", "a link, which is not followed"),
    ],
    ids=["malformed", "forged", "missing", "no commit", "alternates", "linked ref", "linked packs"],
)
def test_what_is_damaged_or_leads_out_changes_nothing(checkout: Checkout, work: Path, script: str, cause: str) -> None:
    secret = checkout.on_host("git init -qb main other; cd other; commit secret; git gc -q; git rev-parse HEAD", ".")
    checkout.in_sandbox(_LOOSE + script.replace("{other}", f"{work}/other").replace("{secret}", secret.strip()))
    before = snapshot(work / "src")
    result = checkout.fetch()
    assert (result.status, result.stdout) == (1, "")
    assert cause in result.stderr
    assert snapshot(work / "src") == before


@pytest.mark.slow
def test_a_source_without_a_repository_is_named(checkout: Checkout) -> None:
    checkout.on_host("rm -rf .git")
    checkout.in_sandbox("git init -q; commit one")
    assert "no overlay's source had a Git repository" in checkout.fetch().stderr


@pytest.mark.slow
@needs_root
@pytest.mark.parametrize("identity", [ROOT], ids=["root"])
def test_root_leaves_nothing_of_its_own_in_a_users_repository(checkout: Checkout) -> None:
    checkout.on_host("chown -R nobody:nogroup .")
    checkout.in_sandbox("commit three", "--host-user", "nobody")
    assert "liteshield/main" in checkout.fetch().output
    assert checkout.on_host("find . ! -user nobody") == ""


def test_a_run_that_lasts_can_be_read(checkout: Checkout) -> None:
    script = f"{PRELUDE} commit three; echo ready; while :; do mkdir -p busy/a/b; touch busy/a/b/c; rm -r busy; done"
    with checkout.cli.start("run", *OVERLAY, "--", "sh", "-ec", script) as running:
        running.read_until("ready\n")
        listed = checkout.cli.run("changes", "list", "out")
        assert "added    /work/three\n" in listed.output
        assert "the run has not ended" in listed.stderr
        assert "+three\n" in checkout.cli.run("changes", "diff", "out").output
        assert checkout.fetch().status == 0
    assert checkout.fetched() == ["main three"]


@pytest.mark.slow
@pytest.mark.needs_namespaces
def test_an_overlay_in_memory_is_not_read_before_it_is_saved(checkout: Checkout, work: Path) -> None:
    (work / "sized.yaml").write_text(
        "{version: 1, extends: [base], filesystem: [{path: /work, type: overlay, source: src, size: 8M}]}"
    )
    checkout.in_sandbox("commit three")
    flags = ("-p", "sized.yaml", "--changes", "out", "--resume")
    with checkout.cli.start("run", *flags, "--", "sh", "-c", "echo ready; read line") as running:
        running.read_until("ready\n")
        assert "is saved only then" in checkout.fetch().stderr
        running.finish("\n")
    assert "liteshield/main" in checkout.fetch().output
