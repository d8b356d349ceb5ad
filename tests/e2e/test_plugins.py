"""Users' own file systems: the examples work, and a plugin that misbehaves harms only its own mount."""

import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox
from tests.support.plugins import EXAMPLES, build_plugin, memory_mount, plugin_mount
from tests.support.runner import Runner, read_until
from tests.support.stage import Stage

Wayward = Callable[..., dict[str, Any]]


@pytest.fixture
def wayward(stage: Stage) -> Wayward:
    program = build_plugin(stage, Path(__file__).parent / "programs" / "wayward_plugin.c")
    return lambda fault, path="/p", **keys: plugin_mount(path, program, arguments=[fault], **keys)


def test_the_archive_example_runs_directly_and_from_a_moved_bundle(
    stage: Stage, native: Runner, cli: Runner, work: Path
) -> None:
    shutil.copy(build_plugin(stage, EXAMPLES / "archive.c", "musl-gcc"), work / "archive")
    shutil.copy(EXAMPLES / "archive.yaml", work)
    packing = """mkdir -p files/bin; cp /bin/echo files/bin; seq 100000 >files/numbers; ln -s bin/echo files/say
        tar --format=ustar -cf site.tar -C files .; cksum <files/numbers"""
    expected = "bin\nnumbers\nsay\nhello\n" + native.shell(packing).output
    script = "cd /site; ls; ./say hello; cksum <numbers"
    assert cli.run("run", "-p", "archive.yaml", "--", "sh", "-c", script).output == expected

    assert cli.run("compile", "archive.yaml", "-o", "bundle").status == 0
    assert cli.run("compile", "archive.yaml", "-o", "bundle").status == 0
    (work / "archive").unlink()
    bundle = native.with_prefix((work / "bundle").rename(work / "moved") / "run")
    assert bundle.shell(script).output == expected
    assert "Read-only file system" in bundle.shell("touch /site/new").stderr


def test_programs_write_map_and_execute_on_a_plugin_inside_another(stage: Stage, sandbox: Sandbox) -> None:
    runner = sandbox(memory_mount(stage, "/m"), memory_mount(stage, "/m/deep/inner"), workdir="/m/work")
    script = """cp /bin/echo .; ln -s /m/work/echo ../deep/inner/link; /m/deep/inner/link ran; ls /m /m/deep
        sqlite3 db 'pragma journal_mode=wal; create table t(x); insert into t values (42); select * from t'
        for i in 1 2 3 4; do (for j in $(seq 20); do cat ../deep/inner/../../work/echo >../deep/inner/$i; done) & done
        wait; cmp echo ../deep/inner/4; grep -c plugin /proc/mounts
        truncate -s 5G big; echo far >>big; tail -c 4 big"""
    assert runner.shell(script).output == "ran\n/m:\ndeep\nwork\n\n/m/deep:\ninner\nwal\n42\n2\nfar\n"


def test_a_hung_plugin_holds_up_neither_other_mounts_nor_a_kill(
    stage: Stage, sandbox: Sandbox, wayward: Wayward
) -> None:
    script = """for i in 1 2 3 4 5 6; do cat /p/file & readers="$readers $!"; done; read go
        echo kept >/m/file; cat /m/file; kill -9 $readers; wait; echo host >file; cat file /m/file"""
    with sandbox(wayward("hang"), memory_mount(stage, "/m")).start("sh", "-c", script) as running:
        assert running.process.stderr
        read_until(running.process.stderr.fileno(), "hanging\n")
        assert running.finish("\n").output == "kept\nhost\nkept\n"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("exit", "liteshield: plugin: /p: last \\x1b[2Jwords\nliteshield: error: the plugin at /p exited"),
        ("abort", "the plugin at /p was killed by SIGABRT (policy.yaml:"),
        ("call", "made a host call that its filter forbids: getppid"),
        ("count", "broke the interface: it returned a greater count"),
        ("errno", "broke the interface: it returned a negative number"),
        ("device", "broke the interface: a file's mode"),
        ("size", "broke the interface: a size"),
        ("slash", "broke the interface: it listed a name"),
        ("unended", "broke the interface: it listed a name"),
        ("circle", "broke the interface: a listing's positions"),
        ("version", "speaks version 2 of the interface"),
    ],
)
def test_a_plugin_that_fails_ends_the_sandbox_with_the_cause(
    sandbox: Sandbox, wayward: Wayward, fault: str, cause: str
) -> None:
    result = sandbox(wayward(fault * (fault == "version"))).shell(
        f"{{ cat /p/{fault}; ls /p; }} >/dev/null; echo carried on"
    )
    assert (result.status, result.stdout) == (125, "")
    assert cause in result.stderr


def test_a_writable_plugin_gets_to_finish_and_its_failure_counts(sandbox: Sandbox, wayward: Wayward) -> None:
    finished = sandbox(wayward("", mode="rw")).shell("mkdir /p/new/x; rm /p/x; exit 7")
    assert finished.status == 7
    assert "Operation not supported" in finished.stderr
    assert finished.stderr.endswith("liteshield: plugin: /p: finishing\n")
    failed = sandbox(wayward("unfinished", mode="rw")).run("true")
    assert failed.status == 125
    assert "the plugin at /p exited with 3" in failed.stderr


def test_a_plugin_reaches_only_its_source(sandbox: Sandbox, wayward: Wayward, native: Runner, work: Path) -> None:
    assert native.shell("touch given").status == 0
    runner = sandbox(wayward("survey", source=str(work), host_calls=["openat"], mode="ro"), wayward("link", "/q"))
    with runner.start("sh", "-c", "read go; cat /q/link") as running:
        assert running.process.stderr
        seen = read_until(running.process.stderr.fileno(), "passwd: No such file or directory\n")
        assert "given: opened" in seen
        assert "given: Read-only file system" in seen
        assert "No such file or directory" in running.finish("\n").stderr


def test_a_program_that_is_no_plugin_is_explained(stage: Stage, sandbox: Sandbox, cli: Runner, work: Path) -> None:
    dynamic = sandbox(plugin_mount("/p", Path("/bin/true"))).run("true")
    assert dynamic.status == 125
    assert "it is not a static program" in dynamic.stderr
    (work / "p.yaml").write_text("{version: 1, extends: [base], filesystem: [{path: /p, type: plugin, program: x}]}")
    missing = cli.run("run", "-p", "p.yaml", "--", "true")
    assert missing.status == 125
    assert f"cannot open the plugin {work}/x: No such file" in missing.stderr
    alone = subprocess.run([build_plugin(stage, EXAMPLES / "memory.c")], capture_output=True, text=True, check=False)
    assert (alone.returncode, "type: plugin" in alone.stderr) == (2, True)
