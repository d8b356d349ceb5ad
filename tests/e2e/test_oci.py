"""The lifecycle of a container under `liteshield-oci`, as an ordinary user. tests/containers has the rest."""

import json
import os
import select
import subprocess

import pytest

from tests.support.dialogues import DIALOGUES
from tests.support.oci import RUNTIME, Runtime, fill_root
from tests.support.runner import TIMEOUT, read_until

pytestmark = pytest.mark.containers


@pytest.fixture
def oci(request, native, identity, work):
    fill_root(work / "rootfs")
    if identity.uid == os.geteuid():
        return Runtime(native.with_prefix(RUNTIME), work, work / "rootfs")
    packages = request.getfixturevalue("copied_command").parent
    command = native.with_prefix("/usr/bin/python3", "-c", RUNTIME.read_text())
    return Runtime(command.with_environment(PYTHONPATH=str(packages)), work, work / "rootfs")


def test_a_container_is_created_started_entered_signalled_and_deleted(oci, work):
    script = 'trap "echo ending; exit 7" TERM; echo "$(id -u) $(hostname)" | tee /tmp/note; sleep 100 & wait'
    reader, writer = os.pipe()
    streams = {"stdin": subprocess.DEVNULL, "stdout": writer, "stderr": writer}
    try:
        created = oci("create", "--bundle", oci.bundle("one", script), "--pid-file", work / "pid", "one", **streams)
        os.close(writer)
        assert created.status == 0, os.read(reader, 1000)
        state = oci.state("one")
        assert (state["status"], state["pid"]) == ("created", int((work / "pid").read_text()))
        assert json.loads((oci.states / "one/state.json").read_text())["version"] == 1
        assert not select.select([reader], [], [], 0)[0]

        assert oci("start", "one").output == ""
        assert read_until(reader, "\n") == "0 box\n"
        job = oci("exec", "--cwd", "/tmp", "-e", "WORD=seen", "one", "sh", "-c", "echo $WORD; cat note; exit 3")
        assert (job.status, job.stdout) == (3, "seen\n0 box\n")
        assert "is running" in oci("delete", "one").stderr

        pid_holder = os.pidfd_open(state["pid"])
        assert oci("kill", "one", "TERM").output == ""
        assert read_until(reader, "\n") == "ending\n"
        assert select.select([pid_holder], [], [], TIMEOUT)[0]
        os.close(pid_holder)
        assert os.read(reader, 1) == b""
        assert oci.state("one")["status"] == "stopped"
        assert oci("delete", "one").output == ""
        assert oci.leftovers() == []
    finally:
        os.close(reader)
        oci("delete", "--force", "one")


def test_a_denial_cites_the_containers_policy_and_its_engines_flags(oci):
    """The container has a network namespace of its own, so the address leads nowhere."""
    policy = 'version: 1\nextends: [container]\nreplace: [network.allow]\nnetwork: {allow: ["db:1", "host:53/udp"]}\n'
    (oci.root / "etc/resolv.conf").write_text("nameserver 127.0.0.1\n")
    messages = oci.run("touch /new; nc 192.0.2.8 1", policy=policy).stderr
    assert "hint: start the container without --read-only" in messages
    assert "network.allow has no rule for it (once.yaml:4)" in messages
    assert "not what is in /etc/hosts" in messages
    assert "policy, and set network.mode to proxy" in oci.run("nc 192.0.2.8 1", policy="version: 1\n").stderr


@pytest.mark.parametrize("dialogue", DIALOGUES)
def test_the_other_side_sees_a_containers_stream_close(oci, dialogue):
    command = oci.command.with_prefix("--root", oci.states, "--policies", oci.policies)
    dialogue(lambda script, **options: command.start("run", "-b", oci.bundle("one", script), "one", **options))
    with oci.running("two", "echo ready; read never"):
        dialogue(lambda script, **options: command.start("exec", "two", "sh", "-c", script, **options))


def test_a_container_ends_quietly_with_its_first_process(oci):
    assert oci.run("sleep 100 & echo written >/tmp/file").stderr == ""


def test_an_annotation_chooses_the_policy(oci):
    policy = "{version: 1, syscalls: {block: [mkdir, mkdirat]}, filesystem: [{path: /www, type: hidden}]}"
    result = oci.run("mkdir /tmp/new || cat /www/index.html || exit 9", policy=policy)
    assert (result.status, result.stdout) == (9, "")
    assert "the policy blocks it (once.yaml:1)" in result.stderr
    assert oci.leftovers() == []


def test_a_bundle_with_dockers_time_namespace_and_clone3_rule_runs_without_a_violation(oci, work):
    clone3 = {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38}
    bundle = oci.bundle(
        "one",
        "",
        policy="{version: 1, syscalls: {on_violation: kill}}",
        process={"args": ["/usr/bin/perl", "-e", "syscall(435, 0, 0); print $! + 0"]},
        root={"readonly": False},
        mounts=[{"destination": path, "type": "bind", "source": path} for path in ("/usr", "/lib", "/lib64")],
        linux={"seccomp": {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [clone3]}, "future": True},
    )
    config = json.loads((bundle / "config.json").read_text())
    config["linux"]["namespaces"].append({"type": "time"})
    (bundle / "config.json").write_text(json.dumps(config))
    result = oci("run", "-b", bundle, "one")
    assert (result.status, result.stdout, result.stderr) == (0, "38", "")


def test_a_remount_changes_the_options_of_an_earlier_mount(oci):
    again = {"destination": "/tmp", "options": ["remount", "ro", "nodiratime", "sync", "atime"]}
    assert "Read-only file system" in oci.run("touch /tmp/new", mounts=[again]).stderr


def test_a_failed_poststart_hook_ends_the_container(oci):
    bundle = oci.bundle("one", "sleep 100", hooks={"poststart": [{"path": "/bin/false"}]})
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    try:
        assert oci("create", "-b", bundle, "one", **streams).status == 0
        started = oci("start", "one")
        assert started.status == 1
        assert "hooks.poststart[0], /bin/false, ended with 1" in started.stderr
        assert oci.leftovers() == []
    finally:
        oci("delete", "--force", "one")


def test_features_are_printed_as_json(oci):
    features = json.loads(oci("features").output)
    assert "time" in features["linux"]["namespaces"]
    assert features["hooks"] == ["prestart", "createRuntime", "poststart", "poststop"]
