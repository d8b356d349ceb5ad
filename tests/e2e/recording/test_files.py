"""What a recording grants of the host's files."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.identity import Identity
from tests.support.programs import Programs
from tests.support.recording import Recorder, with_each_tracer
from tests.support.runner import Runner


@pytest.fixture
def in_tmp(identity: Identity) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="liteshield-tests-", dir="/tmp"))
    os.chown(folder, identity.uid, identity.gid)
    yield folder
    shutil.rmtree(folder)


def replays(recorder: Recorder, script: str) -> str:
    """Records a shell script, which must print the same in the sandbox. Returns the recorder's messages."""
    recorded = recorder.run("--", "sh", "-ec", script)
    replayed = recorder.replay.run()
    assert (replayed.output, replayed.stderr) == (recorded.stdout, "")
    return recorded.stderr


@with_each_tracer
def test_each_kind_of_use_grants_the_least_that_repeats_it(recorder: Recorder, native: Runner, work: Path) -> None:
    prepare = (
        "mkdir read listed made renamed logs notes probed seen; touch listed/a logs/log notes/a notes/b probed/a seen/a"
    )
    assert native.shell(f"{prepare}; echo one >read/one; echo two >read/two").status == 0
    replays(
        recorder,
        """(cd read; cat one); ls listed; echo >>logs/log; echo >>notes/a; test -d seen
        echo >made/file; mkdir -p made/a/b; echo >made/a/b/file
        echo >renamed/new; mv renamed/new renamed/file
        cat probed/missing 2>/dev/null || head -c 4 /proc/self/status /dev/zero""",
    )
    assert recorder.mounts(work) == {
        "listed": "ro",
        "logs": "rw",
        "made": "rw",
        "notes/a": "rw",
        "read/one": "ro",
        "renamed": "rw",
        "seen/.keep": "view",
    }
    assert recorder.mounts("/proc") == recorder.mounts("/dev") == {}


def test_a_cache_of_bytecode_leaves_code_read_only(recorder: Recorder, native: Runner, work: Path) -> None:
    assert native.shell("mkdir -p app/.git; echo 'print(7)' >app/module.py").status == 0
    messages = replays(recorder, "cd app; python3 -E -c 'import module'")
    assert (work / "app/__pycache__").is_dir()
    assert recorder.mounts(work) == {"app": "ro"}
    assert f"warning: all of {work}/app is readable" in messages
    assert "hide: [.git]" in messages


def test_a_recording_keeps_the_policy_that_it_replaces(recorder: Recorder, native: Runner, work: Path) -> None:
    assert native.shell(f"echo edited >{recorder.file}").status == 0
    assert "policy.yaml.~1~; to add to a policy, record with --append" in recorder.run("--", "true").stderr
    assert (work / "policy.yaml.~1~").read_text() == "edited\n"


@with_each_tracer
def test_paths_are_followed_through_threads_children_and_descriptors(
    recorder: Recorder, native: Runner, work: Path, programs: Programs, sources: Path
) -> None:
    assert native.shell("mkdir a b c d; touch a/file b/file c/file d/file a/unused").status == 0
    recorder.run("--", "python3", "-I", programs.copy(sources / "relative_paths.py"))
    assert recorder.mounts(work) == dict.fromkeys(("a/file", "b/file", "c/file", "d/file"), "ro")
    assert recorder.replay.run().output == "done\n"


def test_temporary_files_need_no_mount_but_an_older_folder_in_tmp_does(recorder: Recorder, in_tmp: Path) -> None:
    replays(
        recorder,
        f"""file=$(mktemp); echo kept >$file; cat $file; rm $file
        folder=$(mktemp -d); echo >$folder/file; ls $folder; rm -r $folder
        echo >{in_tmp}/file""",
    )
    assert recorder.mounts("/tmp") == {in_tmp.name: "rw"}


def test_the_root_and_the_home_directory_are_never_granted(recorder: Recorder, native: Runner, work: Path) -> None:
    assert native.shell("mkdir home; echo set >home/.settings; echo private >home/diary").status == 0
    recorder = replace(recorder, cli=recorder.cli.with_environment(HOME=str(work / "home")))
    messages = replays(recorder, "cat ~/.settings; echo >~/.history; ls -l / ~ >/dev/null 2>&1 || true")

    assert recorder.mounts(work) == {"home/.history": "rw", "home/.settings": "ro"}
    assert "." not in recorder.mounts()
    assert recorder.policy()["environment"]["HOME"] == str(work / "home")
    assert "lists /, which is never granted" in messages


def test_links_on_the_way_to_a_file_replay_without_granting_its_neighbours(
    recorder: Recorder, native: Runner, work: Path
) -> None:
    prepare = """mkdir -p releases/1 releases/2 data; echo one >releases/1/file; echo two >releases/2/file
        touch releases/1/unused; ln -s releases/1 current; ln -s releases/2 next; ln -s data state"""
    assert native.shell(prepare).status == 0
    replays(recorder, 'cat current/file "$(realpath -e next/file)"; echo saved >state/new; cat state/new')
    assert recorder.mounts(work) == {
        "current/file": "ro",
        "data": "rw",
        "next/file": "ro",
        "releases/1/file": "ro",
        "releases/2/file": "ro",
        "state": "rw",
    }


def test_a_file_can_be_renamed_between_two_folders(recorder: Recorder, native: Runner, work: Path) -> None:
    assert native.shell("mkdir -p spool/new spool/done").status == 0
    messages = replays(recorder, """echo >spool/new/a; perl -e 'rename "spool/new/a", "spool/done/a" or die'""")
    assert recorder.mounts(work) == {"spool": "rw"}
    assert "because files move" in messages


def test_many_files_of_one_folder_become_one_mount(recorder: Recorder, native: Runner, work: Path) -> None:
    assert native.shell("mkdir pages; cd pages; touch $(seq 20)").status == 0
    replays(recorder, "cd pages; cat $(seq 12)")
    assert recorder.mounts(work) == {"pages": "ro"}


@with_each_tracer
def test_a_program_outside_base_finds_its_interpreter_loader_and_libraries(
    recorder: Recorder, native: Runner, work: Path
) -> None:
    (work / "greet.c").write_text('const char *greeting(void) { return "hello"; }\n')
    (work / "main.c").write_text("int puts(const char *); const char *greeting(void); int main() { puts(greeting()); }")
    build = f"""mkdir bin lib; cp /lib64/ld-linux-x86-64.so.2 lib/loader; gcc -shared -fPIC greet.c -o lib/libgreet.so
        gcc main.c -Llib -lgreet -Wl,--dynamic-linker={work}/lib/loader -o lib/interpreter
        echo '#!{work}/lib/interpreter' >bin/tool; chmod +x bin/tool"""
    assert native.run("sh", "-ec", build).status == 0
    variables = {"PATH": f"{work}/unused:{work}/bin:/usr/bin", "LD_LIBRARY_PATH": f"{work}/lib", "EDITOR": "vi"}

    replace(recorder, cli=recorder.cli.with_environment(**variables)).run("--", "tool")

    assert recorder.replay.run().output == "hello\n"
    assert recorder.mounts(work) == dict.fromkeys(
        ("bin/tool", "lib/interpreter", "lib/libgreet.so", "lib/loader"), "ro"
    )
    environment = recorder.policy()["environment"]
    assert environment.keys() == {"LANG", "LD_LIBRARY_PATH", "PATH"}
    assert environment["PATH"].startswith(f"{work}/bin:/usr/local/sbin:")


def test_a_virtual_environment_replays(recorder: Recorder, native: Runner, work: Path) -> None:
    assert native.run("python3", "-m", "venv", "--without-pip", "venv").status == 0
    (packages,) = work.glob("venv/lib/python*/site-packages")
    (packages / "greeting.py").write_text("import sys; print(sys.prefix)\n")
    assert recorder.run("--", "venv/bin/python", "-IB", "-m", "greeting").stdout == f"{work}/venv\n"
    assert recorder.replay.run().output == f"{work}/venv\n"


def test_odd_names_stay_text_in_the_policy_and_the_terminal(recorder: Recorder, work: Path) -> None:
    odd = 'a: "b"\n# \x1b[31m'
    (work / odd).write_text("read\n")
    (work / os.fsdecode(b"\x1b[2J\xff")).write_text("")
    result = recorder.run("--", "sh", "-c", """cat "$0" "$(printf '\\033[2J\\377')" """, odd)
    assert recorder.mounts(work) == {odd: "ro"}
    assert "its name is not UTF-8" in result.stderr
    assert "\x1b" not in result.stderr + recorder.file.read_text()
    assert recorder.replay.run().stdout == "read\n"


def test_an_exact_recording_replays_without_the_callers_shell_state(
    recorder: Recorder, native: Runner, work: Path
) -> None:
    assert native.shell("mkdir in out previous; echo text >in/file; touch out/list").status == 0
    state = {"PWD": str(work), "OLDPWD": str(work / "previous"), "SHELL": "/bin/bash"}
    caller = replace(recorder, cli=recorder.cli.with_environment(**state))
    caller.run("--syscalls", "exact", "--", "bash", "-ec", "echo in/* >out/list; cp -a in/file out/")
    assert recorder.mounts(work) == {"in": "ro", "out": "rw"}

    assert native.shell("rm out/*").status == 0
    result = recorder.replay.run()
    assert (result.status, result.stderr) == (0, "")
    assert (work / "out/list").read_text() + (work / "out/file").read_text() == "in/file\ntext\n"
