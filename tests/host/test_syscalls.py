"""The syscall table and the capability ceiling, against the calls that container escapes have used."""

import json
import re
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.runner import Runner

PR_SET_NAME, PR_SET_SPECULATION_CTRL = 15, 53

DENIED_BY_DEFAULT = {
    "speculation": "EINVAL",
    "unshare-files": "EPERM",
    "unshare-users": "EPERM",
    "clone-users": "EPERM",
    "clone3-users": "ENOSPC",
    "bpf": "EPERM",
    "trace-child": "EPERM",
    "change-group": "EPERM",
    "raw-socket": "EPERM",
    "packet-socket": "EPERM",
    "inits-environ": "ENOENT",
    "raise-capability": "EPERM",
    "inject-input": "EPERM",
    "io_uring": "ENOSYS",
}
ORDINARY_CALLS = ("name", "disguised-name", "keep-group", "waitid", "siblings-environ")


def option(value: int) -> dict[str, Any]:
    return {"name": "prctl", "args": [{"index": 0, "op": "eq", "value": value}]}


def outcomes(runner: Runner, attempt: Path, *names: str) -> dict[str, str]:
    return dict(line.split(": ") for line in runner.run(attempt, *names).output.splitlines())


@as_both_users
def test_dangerous_calls_are_denied_by_default_and_ordinary_ones_work(host: Sandbox, attempt: Path) -> None:
    expected = DENIED_BY_DEFAULT | dict.fromkeys(ORDINARY_CALLS, "ok")
    assert outcomes(host(), attempt, *expected) == expected


def test_a_policy_can_deny_the_ordinary_ones_too(host: Sandbox, attempt: Path) -> None:
    runner = host({"path": "/proc", "type": "hidden"}, syscalls={"block": ["waitid", "setgid", option(PR_SET_NAME)]})
    expected = dict.fromkeys(ORDINARY_CALLS, "EPERM") | {"siblings-environ": "ENOENT"}
    assert outcomes(runner, attempt, *expected) == expected


@as_both_users
def test_what_a_policy_grants_works_and_raises_nothing_else(host: Sandbox, attempt: Path) -> None:
    allow = ["@default", "ptrace", "bpf", "unshare", "io_uring_setup", option(PR_SET_SPECULATION_CTRL)]
    runner = host(syscalls={"allow": allow}, capabilities=["net_raw", "sys_ptrace", "setpcap"])
    granted = ("speculation", "unshare-files", "bpf", "trace-child", "raw-socket", "packet-socket")
    expected = DENIED_BY_DEFAULT | dict.fromkeys(granted, "ok") | {"trace-init": "EPERM"}
    assert outcomes(runner, attempt, *expected) == expected
    status = runner.shell("sh -c 'grep -E \"^Cap(Eff|Bnd)\" /proc/self/status'").output
    assert [int(line.split()[1], 16) for line in status.splitlines()] == [1 << 8 | 1 << 13 | 1 << 19] * 2


def test_a_denial_names_the_call_the_argument_the_process_and_the_fix(host: Sandbox, attempt: Path) -> None:
    stderr = host().run(attempt, "speculation", "bpf", "io_uring").stderr
    assert re.fullmatch(
        r"liteshield: denied: prctl\(arg0=0x35\) by attempt\[2\]: .+\n  hint: add \{name: prctl, .+\n"
        r"liteshield: denied: bpf\(\) by attempt\[2\]: .+\n  hint: name bpf in syscalls.allow.+\n",
        stderr,
    )


def test_under_kill_a_violation_ends_the_sandbox_before_the_call_returns(host: Sandbox, attempt: Path) -> None:
    runner = host(syscalls={"block": ["waitid"], "on_violation": "kill"})
    result = runner.shell(f"{attempt} io_uring speculation waitid; echo after")
    assert (result.status, result.stdout) == (159, "io_uring: ENOSYS\nspeculation: EINVAL\n")
    assert re.search(r"denied: waitid\(\) by attempt\[\d+\]: the policy blocks it \(policy.yaml:\d+\)", result.stderr)


def test_the_command_starts_without_execve_and_nothing_after_it_does(host: Sandbox) -> None:
    result = host(syscalls={"allow": ["@basic", "@file-io", "@signal"]}).shell("echo started; exec /bin/true")
    assert (result.status, result.stdout) == (126, "started\n")
    assert "denied: execve() by sh[2]" in result.stderr


def test_a_condition_on_execve_holds_from_the_workloads_first_call(host: Sandbox) -> None:
    without_environment = {"name": "execve", "args": [{"index": 2, "op": "eq", "value": 0}]}
    script = 'my $path = "/bin/true"; syscall(59, $path, 0, 0); print $! + 0'
    assert host(syscalls={"block": [without_environment]}).run("perl", "-e", script).output == "1"


@pytest.mark.parametrize(("command", "status"), [("missing", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_run_is_explained(host: Sandbox, command: str, status: int) -> None:
    result = host().run(command)
    assert result.status == status
    assert f'liteshield: error: cannot run "{command}"' in result.stderr


def test_an_audit_lets_default_calls_go_ahead_and_counts_them(cli: Runner, work: Path) -> None:
    (work / "policy.yaml").write_text("version: 1\nextends: [base]\nengine: host\nsyscalls: {block: [getppid]}\n")
    script = "print scalar grep({ syscall(110) == 1 } 1..100), ' ', syscall(101, 0, 0, 0, 0)"
    result = cli.run("run", "-p", "policy.yaml", "--audit", "--events", "events", "--", "perl", "-e", script)
    assert result.output == "100 -1"
    events = [json.loads(line) for line in (work / "events").read_text().splitlines()]
    for call, count, enforced in (("getppid", 100, False), ("ptrace", 1, True)):
        own = [event for event in events if event["target"] == call]
        assert (sum(event["count"] for event in own), {event["enforced"] for event in own}) == (count, {enforced})


def test_an_ordinary_caller_can_appear_as_any_one_user(host: Sandbox, work: Path) -> None:
    assert host(user="4001:4002").shell("touch file; id -u; id -g; stat -c %u file").output == "4001\n4002\n4001\n"
    assert (work / "file").stat().st_uid == work.stat().st_uid
    result = host(user="root", users=["4001"], capabilities=["setuid", "setgid"]).run("true")
    assert (result.status, "only root can become" in result.stderr) == (125, True)


@needs_root
@pytest.mark.parametrize("identity", [ROOT])
def test_root_can_become_the_listed_users_and_no_others(host: Sandbox) -> None:
    runner = host(user="root", users=["4001:4002"], capabilities=["setuid", "setgid"])
    result = runner.shell("for id in 4001 4003; do setpriv --reuid $id --regid 4002 --clear-groups id -u; done")
    assert (result.stdout, "Operation not permitted" in result.stderr) == ("4001\n", True)
    other = "setpriv --reuid 4001 --regid 4002 --clear-groups sh -c 'echo $$; exec sleep 9'"
    assert runner.shell(f"{other} | {{ read pid; ps -o uid= $pid; kill $$; }}").stdout.split() == ["4001"]
    assert host(user="4001:4002").shell("id -u; id -G; grep CapPrm /proc/self/status").output.split() == [
        *("4001", "4002", "CapPrm:", "0" * 16)
    ]
