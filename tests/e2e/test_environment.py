"""What the workload is told about its surroundings."""

import socket
from dataclasses import replace

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import ROOT, Identity, as_both_users, needs_root
from tests.support.runner import Runner
from tests.support.terminal import on_terminal


def test_the_environment_is_exactly_the_policys(sandbox: Sandbox) -> None:
    runner = sandbox(environment={"PATH": "/usr/bin", "EMPTY": "", "ODD": "a=b $HOME\nc"})
    caller = runner.with_environment(SECRET="private", HOME="/caller", TERM="vt100", LITESHIELD_PATCHING="off")
    variables = caller.run("env", "-0").output.split("\0")[:-1]
    assert sorted(variables) == ["EMPTY=", "HOME=/tmp", "ODD=a=b $HOME\nc", "PATH=/usr/bin"]


def test_a_terminal_brings_its_type_unless_the_policy_has_one(sandbox: Sandbox) -> None:
    for variables, expected in (({}, "vt100"), ({"TERM": "ansi"}, "ansi")):
        runner = sandbox(environment=variables).with_environment(TERM="vt100")
        with on_terminal(runner, "sh", "-c", "echo is-$TERM-.") as terminal:
            assert f"is-{expected}-." in terminal.read_until("-.")


def test_the_callers_environment_is_not_in_proc(sandbox: Sandbox) -> None:
    result = sandbox().with_environment(SECRET="private").shell("cat /proc/[0-9]*/environ; echo looked")
    assert result.stdout.endswith("looked\n")
    assert "private" not in result.stdout


def test_the_command_is_found_on_the_policys_path(sandbox: Sandbox) -> None:
    assert sandbox().with_environment(PATH="/nowhere").run("echo", "found").output == "found\n"


@as_both_users
def test_the_hostname_is_the_policys_and_resolves(sandbox: Sandbox) -> None:
    outside = socket.gethostname()
    script = "import socket; print(socket.gethostname(), socket.gethostbyname(socket.gethostname())[:4])"
    assert sandbox(hostname="cache").run("python3", "-c", script).output == "cache 127.\n"
    assert socket.gethostname() == outside


@as_both_users
def test_the_workload_has_the_callers_ids_and_a_name_for_them(sandbox: Sandbox, identity: Identity) -> None:
    uid, gid, name = sandbox().shell("id -u && id -g && id -un").output.split()
    assert (int(uid), int(gid)) == (identity.uid, identity.gid)
    assert not name.isdigit()


def test_proc_lists_only_the_sandboxs_processes(sandbox: Sandbox) -> None:
    own, *listed = sandbox().shell("cd /proc; echo $$ [0-9]*").output.split()
    assert own in listed
    assert set(listed) <= {"1", own}


@pytest.mark.parametrize("identity", [ROOT], ids=["root"])
@needs_root
def test_the_callers_right_to_real_time_priorities_is_not_passed_on(sandbox: Sandbox, native: Runner) -> None:
    raised = ("prlimit", "--rtprio=5:5")
    if native.run(*raised, "true").status != 0:
        pytest.skip("the host does not let root raise RLIMIT_RTPRIO")
    runner = sandbox()
    result = replace(runner, prefix=(*raised, *runner.prefix)).shell(
        "grep 'realtime priority' /proc/self/limits; chrt -f 1 true"
    )
    assert result.stdout.split()[-2:] == ["0", "0"]
    assert "not permitted" in result.stderr
