"""What users stored with the first release still opens whole."""

import gzip
import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from liteshield import compile_policy, explain, load_policy
from tests.stored.samples import SAMPLES, known_part, text_of, unpack, unpack_changes
from tests.support.bundles import Sandbox
from tests.support.identity import Identity
from tests.support.oci import RUNTIME
from tests.support.runner import Runner
from tests.support.snapshots import snapshot
from tests.support.volumes import assert_clean, volume_mount

FILE, PROGRAM, FOLDER, LINK = "-rw-r--r--", "-rwxr-xr-x", "drwxr-xr-x", "lrwxrwxrwx"
APPLIED = {
    ".git": (FOLDER, None),
    ".git/HEAD": (FILE, b"head\n"),
    "a-new": (FOLDER, None),
    "a-new/file": (FILE, b"new\n"),
    "link": (LINK, "tool"),
    "notes": (FILE, b"one\ntwo\n"),
    "redo": (FOLDER, None),
    "redo/fresh": (FILE, b"fresh\n"),
    "same": (FILE, b"same\n"),
    "tool": (PROGRAM, b"echo hi\n"),
}


@pytest.fixture
def identity() -> Identity:
    """Whoever runs the tests, since only the checkout's owner may be able to read the samples and the commands."""
    return Identity("caller", os.geteuid(), os.getegid())


@pytest.fixture
def texts(work: Path) -> Path:
    for name in ("policies", "composition", "lint"):
        shutil.copytree(SAMPLES / name, work / name)
    return work


EMULATED_SINCE = {
    *("sysfs", "ustat"),
    "ptrace",
    "process_vm_readv",
    "process_vm_writev",
    *("chroot", "personality", "kcmp", "mincore", "mlockall", "munlockall", "membarrier", "ioprio_get", "ioprio_set"),
    *("futex_waitv", "io_setup", "io_destroy", "io_submit", "io_cancel", "io_getevents", "io_pgetevents"),
}
"""Calls that the runtime has come to serve, with no host call that the default policy lacked."""


def allowed(syscalls: dict[str, list[str]]) -> set[str]:
    return {*syscalls.pop("delegable"), *syscalls.pop("non_delegable")}


@pytest.mark.parametrize("name", ["userspace", "host", "tap", "merged"])
def test_a_policy_means_what_it_did(cli: Runner, texts: Path, name: str) -> None:
    stored = json.loads(text_of(f"policies/{name}.explained", texts))
    today = json.loads(cli.run("explain", f"policies/{name}.yaml", "--format", "json").output)
    gained = set() if name == "host" else EMULATED_SINCE
    assert allowed(today["syscalls"]) - gained == allowed(stored["syscalls"]) - gained
    assert known_part(today, stored) == stored


def test_a_policy_keeps_the_values_that_explain_does_not_show(texts: Path) -> None:
    plan = compile_policy(load_policy(texts / "policies/userspace.yaml"))
    assert dict(plan.environment) == {"GREETING": "é $HOME", "EMPTY": ""}
    assert [mount.data for mount in plan.mounts if mount.path == "/etc/motd"] == ["hello\n"]
    assert explain(plan)["command"] == ["/usr/bin/server", "--mode", "0755", "no", "1.10"]


@pytest.mark.parametrize("file", ["liteshield.yaml", "printed.json"])
def test_a_composition_means_what_it_did(cli: Runner, texts: Path, file: str) -> None:
    printed = text_of("composition/config.json", texts)
    (texts / "composition/printed.json").write_text(printed)
    today = json.loads(cli.run("compose", "-f", f"composition/{file}", "config", "--format", "json").output)
    assert known_part(today, json.loads(printed)) == json.loads(printed)


def test_lint_settings_and_suppressions_hold(cli: Runner, texts: Path) -> None:
    def of_known_rules(findings: str) -> list[tuple[str, str, int, int]]:
        named = (SAMPLES / "lint/settings.yaml").read_text() + (SAMPLES / "lint/policy.yaml").read_text()
        return [
            (each["rule"], each["severity"], each["line"], each["column"])
            for each in json.loads(findings)
            if each["rule"] in named or each["rule"].endswith("-suppression")
        ]

    result = cli.run("lint", "--config", "lint/settings.yaml", "--format", "json", "lint/policy.yaml")
    assert result.status == 1
    assert of_known_rules(result.stdout) == of_known_rules(text_of("lint/findings.json", texts))


def test_a_bundle_is_replaced_by_compile(cli: Runner, native: Runner, work: Path) -> None:
    unpack("bundle.tar.gz", work, native.identity)
    (work / "new.yaml").write_text("{version: 1, extends: [base], command: [echo, new]}")
    digest = cli.run("compile", "new.yaml", "-o", "bundle").output
    assert (work / "bundle/digest").read_text() == digest
    assert not (work / "bundle/plugins").exists()
    assert sorted(os.listdir(work)) == ["bundle", "new.yaml"]
    assert native.run("bundle/run").output == "new\n"


def test_changes_are_listed_shown_and_applied(cli: Runner, work: Path) -> None:
    unpack_changes("changes.tar.gz", work, cli.identity)
    assert cli.run("changes", "list", "out").output.splitlines() == [
        "modified /sized/file",
        "added    /work/.git/hook  (apply skips it: .git)",
        "added    /work/a-new/",
        "added    /work/a-new/file",
        "modified /work/link -> tool",
        "modified /work/notes",
        "deleted  /work/old/",
        "deleted  /work/old/inner/",
        "deleted  /work/old/inner/x",
        "added    /work/redo/fresh",
        "deleted  /work/redo/stale",
        "modified /work/tool  (mode 644 to 755)",
    ]
    assert "+++ b/work/notes\n@@ -1 +1,2 @@\n one\n+two\n" in cli.run("changes", "diff", "out").output
    assert cli.run("changes", "apply", "out").output == ""
    assert snapshot(work / "src") == APPLIED
    assert snapshot(work / "sized") == {"file": (FILE, b"after\n")}


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_changes_are_resumed(cli: Runner, work: Path, engine: str) -> None:
    unpack_changes("changes.tar.gz", work, cli.identity)
    mounts = ("-v", "src:/work:overlay", "-v", "sized:/sized:overlay", "-w", "/work", "--engine", engine)
    script = "ls . redo; cat notes /sized/file; rm a-new/file"
    seen = cli.run("run", *mounts, "--changes", "out", "--resume", "--", "sh", "-ec", script).output
    assert seen.split() == [
        ".:",
        "a-new",
        "link",
        "notes",
        "redo",
        "same",
        "tool",
        "redo:",
        "fresh",
        "one",
        "two",
        "after",
    ]
    assert cli.run("changes", "apply", "out").output == ""
    assert snapshot(work / "src") == {path: held for path, held in APPLIED.items() if path != "a-new/file"}


def test_an_apply_that_was_killed_is_completed_and_its_scratch_folders_are_named(cli: Runner, work: Path) -> None:
    unpack_changes("interrupted.tar.gz", work, cli.identity)
    scratch = {path: snapshot(path) for path in work.glob("*/.liteshield-apply-*")}
    assert len(scratch) == 2
    for command in ("list", "diff", "apply"):
        result = cli.run("changes", command, "out")
        assert result.status == 0
        assert all(f"left what it replaced in {path};" in result.stderr for path in scratch)
    for path, held in scratch.items():
        assert snapshot(path) == held
        shutil.rmtree(path)
    assert snapshot(work / "src") == APPLIED
    assert snapshot(work / "sized") == {"file": (FILE, b"after\n")}


def test_a_volume_is_sound_and_shows_all_that_it_held(cli: Runner, sandbox: Sandbox, work: Path) -> None:
    image = work / "data.img"
    image.write_bytes(gzip.decompress((SAMPLES / "volume.img.gz").read_bytes()))
    assert cli.run("volume", "check", image).status == 0
    assert cli.run("volume", "export", image, "copy").status == 0
    long = "".join("x" * len(str(number)) + "\n" for number in range(1, 20001)).encode()
    assert {path: held for path, held in snapshot(work / "copy").items() if path != "lost+found"} == {
        "folder": (FOLDER, None),
        "folder/seeded": (FILE, b"seeded\n"),
        "link": (LINK, "folder/seeded"),
        "long": (FILE, long),
        "twin": (FILE, long),
        "owned": ("-rw-r-----", b"theirs\n"),
        "sparse": (FILE, bytes(1 << 20) + b"end\n"),
    }
    script = """cd /data; stat -c '%u:%g %Y' owned; stat -c %h twin; echo more >>link; cat folder/seeded
        sha256sum <long; python3 -c 'import os; print(os.getxattr("twin", "user.note"))'"""
    seen = sandbox(volume_mount("/data", image), user="root", users=["33:34"], engine="userspace").shell(script).output
    assert seen == f"33:34 1500000000\n2\nseeded\nmore\n{hashlib.sha256(long).hexdigest()}  -\nb'kept'\n"
    assert_clean(image)


def test_each_event_becomes_its_grant(cli: Runner, native: Runner, work: Path) -> None:
    assert native.shell("mkdir shown unseen; touch shown/file unseen/file").output == ""
    (work / "events").write_text(text_of("events.jsonl", work))
    shown = {"path": f"{work}/shown", "type": "host", "source": "shown"}
    (work / "app.yaml").write_text(json.dumps({"version": 1, "syscalls": {"allow": ["@basic"]}, "filesystem": [shown]}))
    assert cli.run("profile", "merge", "app.yaml", "--events", "events", "-o", "merged.yaml").status == 0
    merged = json.loads(cli.run("explain", "merged.yaml", "--format", "json").output)
    assert "mkdir" in allowed(merged["syscalls"])
    modes = {mount["source"]: mount["mode"] for mount in merged["filesystem"] if mount["type"] == "host"}
    assert (modes[f"{work}/shown"], modes[f"{work}/unseen/file"]) == ("rw", "ro")
    assert "192.0.2.7:443" in (work / "merged.yaml").read_text()


def test_a_container_is_described_and_deleted_with_its_hook(native: Runner, work: Path) -> None:
    state = work / "states/stored"
    state.mkdir(0o700, parents=True)
    (work / "box").mkdir()
    (state / "state.json").write_text(record := text_of("container/state.json", work))
    (state / "alive").touch()
    runtime = native.with_prefix(RUNTIME, "--root", "states")
    expected = {
        "id": "stored",
        "status": "stopped",
        "bundle": f"{work}/box",
        "created": json.loads(record)["created"],
        "annotations": {"org.example.note": "kept"},
    }
    assert known_part(json.loads(runtime.run("state", "stored").output), expected) == expected
    assert known_part(json.loads(runtime.run("list", "--format", "json").output), [expected]) == [expected]
    assert runtime.run("delete", "stored").output == ""
    assert known_part(json.loads((work / "stopped").read_text()), expected) == expected
    assert os.listdir(work / "states") == []


def test_a_fleets_releases_are_read_by_the_collection(native: Runner, work: Path) -> None:
    unpack("fleet.tar.gz", work, native.identity)
    shutil.copytree(Path(__file__).parents[2] / "ansible/plugins", work / "collection")

    def module(name: str, **arguments: object) -> dict[str, object]:
        given = json.dumps({"ANSIBLE_MODULE_ARGS": {"root": str(work), "name": "shop", **arguments}})
        return json.loads(native.run(sys.executable, "-m", f"collection.modules.{name}", text=given).output)

    assert not module("prune", keep=3, pending=False)["changed"]
    unit = (work / "compositions/shop/releases/1/unit").read_text()
    assert module("switch", release=1, _ansible_check_mode=True)["diff"]["after"] == unit
    assert module("events")["events"] == []
    assert module("prune", keep=1, pending=False)["changed"]
    assert os.listdir(work / "compositions/shop/releases") == ["2"]
    assert len(os.listdir(work / "installations")) == 1


def test_a_fleets_release_runs_with_its_files_and_secrets(cli: Runner, work: Path) -> None:
    unpack("fleet.tar.gz", work, cli.identity)
    result = cli.run("compose", "-f", "compositions/shop/current/files/liteshield.yaml", "--state-dir", "state", "up")
    assert [line for line in result.output.splitlines() if " | " in line] == ["web | hello", "web | stored-password"]
