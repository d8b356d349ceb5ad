"""`hide` patterns, on a host mount and on an overlay."""

import json
import os
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.patterns import CASES, make_tree, shown_by_git
from tests.support.runner import Result, Runner
from tests.support.snapshots import snapshot

pytestmark = pytest.mark.also_under("kvm", "sanitised")

TREE = """
mkdir -p src/lib/deep src/config src/keys src/plain; cd src
for name in .env lib/.env lib/deep/a.pem config/token keys/one; do echo secret >$name; done
for name in notes lib/code config/public plain/token plain/keys; do echo public >$name; done
"""
PATTERNS = ["**/.env", "*.pem", "/config/token", "keys/"]
SHOWN = ["config", "config/public", "lib", "lib/code", "lib/deep", "notes", "plain", "plain/keys", "plain/token"]
LIST = "find . -mindepth 1 -printf '%P\\n' | LC_ALL=C sort"
TRY = """
import ctypes, errno, json, os, sys
def exchange(one, other):
    if ctypes.CDLL(None, use_errno=True).renameat2(-100, one.encode(), -100, other.encode(), 2):
        raise OSError(ctypes.get_errno(), "")
def outcome(code):
    try:
        eval(code)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"
print(json.dumps({code: outcome(code) for code in sys.argv[1:]}))
"""

on_both = pytest.mark.parametrize("kind", ["host", "overlay"])


@pytest.fixture
def source(native: Runner, work: Path) -> Path:
    assert native.shell(TREE).output == ""
    return work / "src"


def hiding(source: Path, kind: str = "host", patterns: list[str] = PATTERNS, path: str = "/app") -> dict[str, Any]:
    mode = {"mode": "rw"} if kind == "host" else {}
    return {"path": path, "type": kind, "source": str(source), "hide": patterns, **mode}


def assert_outcomes(runner: Runner, expected: dict[str, str]) -> Result:
    result = runner.run("/usr/bin/python3", "-c", TRY, *expected)
    assert json.loads(result.output) == expected
    return result


def test_patterns_hide_what_git_ignores(sandbox: Sandbox, native: Runner, work: Path) -> None:
    trees = [make_tree(work / str(number)) for number in range(len(CASES))]
    mounts = [hiding(tree, "host", patterns, f"/m/{tree.name}") for tree, patterns in zip(trees, CASES, strict=True)]
    runner = sandbox(*mounts)
    for tree, patterns in zip(trees, CASES, strict=True):
        shown = runner.shell(f"cd /m/{tree.name}; find . -type f -printf '%P\\n'").output.splitlines()
        assert set(shown) == shown_by_git(tree, patterns), patterns


@on_both
def test_a_match_is_neither_listed_nor_opened_nor_made(sandbox: Sandbox, source: Path, kind: str) -> None:
    before, runner = snapshot(source), sandbox(hiding(source, kind), workdir="/app")
    assert runner.shell(LIST).output.split() == SHOWN
    result = assert_outcomes(
        runner,
        {
            "open('lib/.env')": "ENOENT",
            "open('keys/one')": "ENOENT",
            "os.stat('keys')": "ENOENT",
            "os.stat('token', dir_fd=os.open('config', os.O_PATH))": "ENOENT",
            "os.chmod('.env', 0)": "ENOENT",
            "os.unlink('.env')": "ENOENT",
            "os.rename('.env', 'shown')": "ENOENT",
            "os.link('.env', 'shown')": "ENOENT",
            "open('.env', 'w')": "EACCES",
            "open('new.pem', 'x')": "EACCES",
            "open('keys', 'w')": "EACCES",
            "os.mkdir('lib/keys')": "EACCES",
            "os.mkfifo('pipe.pem')": "EACCES",
            "os.symlink('notes', 'link.pem')": "EACCES",
            "os.link('notes', 'link.pem')": "EACCES",
            "os.rename('notes', '.env')": "EACCES",
            "os.rename('plain', 'lib/keys')": "EACCES",
            "exchange('plain/keys', 'lib')": "EACCES",
            "open('lib/keys', 'x').close() or os.unlink('lib/keys')": "ok",
        },
    )
    assert snapshot(source) == before
    for path in ("lib/.env", "keys/one", "new.pem"):
        (line,) = (line for line in result.stderr.splitlines() if f'"/app/{path}"' in line)
        assert "the path is hidden" in line


@on_both
def test_a_folder_moves_only_if_the_same_stays_hidden_in_it(sandbox: Sandbox, source: Path, kind: str) -> None:
    result = assert_outcomes(
        sandbox(hiding(source, kind), workdir="/app"),
        {
            "os.rename('config', 'other')": "EBUSY",
            "exchange('plain', 'config')": "EBUSY",
            "os.symlink('config', 'link') or open('link/token')": "ENOENT",
            "os.rename('lib', 'config/lib')": "ok",
            "open('config/lib/code')": "ok",
            "open('config/lib/.env')": "ENOENT",
        },
    )
    assert "moving the folder would change what `hide` patterns cover" in result.stderr


def test_patterns_hold_through_other_mounts_of_the_source(sandbox: Sandbox, source: Path, work: Path) -> None:
    others = host_mount("/part", source / "config", "rw"), host_mount("/whole", work, "rw")
    assert_outcomes(
        sandbox(hiding(source, "overlay"), *others),
        {
            "open('/part/token')": "ENOENT",
            "open('/whole/src/.env')": "ENOENT",
            "open('/whole/src/notes')": "ok",
            "open('/whole/.env', 'x')": "ok",
            "os.rename('/whole/src', '/whole/moved')": "EBUSY",
            "os.rename('/whole/src/lib', '/whole/lib')": "EBUSY",
        },
    )
    result = sandbox(hiding(source), host_mount("/keys", source / "keys")).run("true")
    assert (result.status, "a pattern of /app hides it" in result.stderr) == (125, True)


def test_a_folder_whose_path_has_grown_too_long_reveals_nothing(sandbox: Sandbox, source: Path) -> None:
    """Its handle keeps the old path, and follows the next file that has that, to where no pattern applies."""
    script = """
import os
name = "n" * 250
os.makedirs("config/low/" + "/".join([name] * 10))
os.makedirs(high := "config/high/" + "/".join([name] * 10))
stale = "config/low/" + "/".join([name] * 10)
held = os.open(stale, os.O_RDONLY)
print("ready", flush=True)
input()
os.rename("config/low", high + "/low")
os.makedirs(os.path.dirname(stale))
open(stale, "x").close()
os.rename(stale, "elsewhere")
print(os.access("token", os.R_OK, dir_fd=held))
"""
    runner = sandbox(hiding(source, patterns=["/config/**/token"]), workdir="/app")
    with runner.start("/usr/bin/python3", "-c", script) as running:
        running.read_until("ready\n")
        source.joinpath("config/low", *["n" * 250] * 10, "token").touch()
        result = running.finish("go\n")
    source.joinpath("config/high", *["n" * 250] * 10, "low").rename(source / "short")  # so that it can be removed
    assert result.output == "False\n"


def test_what_the_host_makes_or_moves_during_the_run_is_hidden(sandbox: Sandbox, source: Path) -> None:
    script = "cd /app/plain; cat late.pem; echo ready; read go; cat late.pem ../late.pem token; ls; ls /app"
    with sandbox(hiding(source)).start("sh", "-c", script) as running:
        running.read_until("ready\n")
        (source / "late.pem").write_text("secret")
        (source / "plain").rename(source / "lib/keys")
        assert running.finish("go\n").stdout.split() == ["config", "lib", "notes"]


def test_a_watch_hears_nothing_of_hidden_names(sandbox: Sandbox, programs: Any, sources: Path, source: Path) -> None:
    with sandbox(hiding(source)).start(programs.c(sources / "watch.c"), "/app/config") as watcher:
        watcher.read_until("watching")
        for name in ("token", "late.pem", "public"):
            (source / "config" / name).write_text("changed")
        assert watcher.finish().stdout.split() == ["public"]


def test_the_flag_hides_in_the_callers_mounts_and_the_policys_own_file(cli: Runner, source: Path) -> None:
    (source / "policy.yaml").write_text("version: 1\nextends: [base]\n")
    flags = ["-p", "src/policy.yaml", "-v", "src:/app:rw", "-w", "/app"]
    script = "ls -A; test -e policy.yaml || echo absent"
    for pattern, shown in (("*.yaml", [".env", "notes", "absent"]), (".env", ["notes", "policy.yaml"])):
        result = cli.run("run", *flags, "--hide", "*/", "--hide", pattern, "--", "sh", "-c", script)
        assert result.output.split() == shown
    for words, said in ((["--hide", "x"], "no host mount"), ([*flags, "--hide", "./x"], "no path can match")):
        result = cli.run("run", *words, "true")
        assert (result.status, said in result.stderr) == (125, True)


def test_a_whole_path_hides_the_file_that_it_names(cli: Runner, source: Path) -> None:
    hidden = ["--hide", "/app/.env", "--hide", f"{source}/notes", "--hide", "*/"]
    assert cli.run("run", "-v", "src:/app:overlay", *hidden, "--", "ls", "-A", "/app").output == ""


def test_a_whole_path_may_lead_through_a_link_or_be_an_exception(cli: Runner, source: Path) -> None:
    (link := source.with_name("link")).symlink_to(source)
    for mount, top in (("src", link), ("link", source)):
        hidden = ["--hide", f"{top}/*", "--hide", "!/app/notes"]
        assert cli.run("run", "-v", f"{mount}:/app", *hidden, "--", "ls", "-A", "/app").output == "notes\n"


def test_a_pattern_that_names_a_whole_mount_is_refused(cli: Runner, source: Path) -> None:
    for pattern in ("/lib/", str(source)):
        result = cli.run("run", "-v", "src:/lib", "--hide", pattern, "true")
        assert (result.status, "names a whole mount" in result.stderr) == (125, True)
    assert "public" in cli.run("run", "-v", "src:/plain", "--hide", "/plain/plain", "ls", "/plain/config").output


def edit(cli: Runner, script: str) -> Result:
    flags = [word for pattern in PATTERNS for word in ("--hide", pattern)]
    return cli.run("run", "-v", "src:/app:overlay", "-w", "/app", "--changes", "out", *flags, "sh", "-ec", script)


def test_changes_neither_show_nor_delete_hidden_files(cli: Runner, source: Path) -> None:
    assert edit(cli, "mv lib moved; rm -r config plain; mkdir config; echo new >config/new").output == ""
    (source / "plain/late.pem").write_text("secret\n")
    for command in ("list", "diff"):
        shown = cli.run("changes", command, "out").output
        assert "config/public" in shown
        assert not any(word in shown for word in ("secret", ".env", ".pem", "config/token"))
    for _ in range(2):
        assert cli.run("changes", "apply", "out").status == 0
    files = {path: content for path, (_, content) in snapshot(source).items() if content}
    hidden = [".env", "lib/.env", "lib/deep/a.pem", "config/token", "keys/one", "plain/late.pem"]
    shown_files = {"notes": b"public\n", "moved/code": b"public\n", "config/new": b"new\n"}
    assert files == dict.fromkeys(hidden, b"secret\n") | shown_files


def test_apply_puts_nothing_in_the_place_of_hidden_files(cli: Runner, source: Path, work: Path) -> None:
    before = snapshot(source)
    assert edit(cli, "rm -r lib; echo file >lib").output == ""
    result = cli.run("changes", "apply", "out")
    assert "lib holds hidden files, so nothing can take its place" in result.stderr
    os.rename(work / "out/0/upper/lib", work / "out/0/upper/.env")
    assert cli.run("changes", "apply", "out").status == 0
    assert snapshot(source) == before
