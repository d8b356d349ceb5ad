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
