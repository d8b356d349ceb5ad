"""Limits, the timeout, the report, secrets and the host user."""

import json
import os
import signal
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox
from tests.support.cgroups import IS_VERSION_2, Cgroups
from tests.support.identity import ORDINARY, ROOT, as_both_users, needs_root
from tests.support.process_tree import process_tree
from tests.support.runner import Result, Runner, wait_until

as_root = pytest.mark.parametrize("identity", [pytest.param(ROOT, id="root", marks=needs_root)])


def bundle(cli: Runner, *flags: str, **keys: Any) -> Runner:
    (cli.directory / "policy.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], **keys}))
    assert cli.run("compile", "policy.yaml", "-o", "bundle", "--report", "report.json", *flags).output
    return Runner(cli.identity, cli.directory, cli.environment, (cli.directory / "bundle" / "run",))


def ending(result: Result, work: Path) -> tuple[int, str, list[str]]:
    report = json.loads((work / "report.json").read_text())
    assert report["exit"] == result.status
    assert not list(work.glob(".liteshield-*"))
    return report["exit"], report["reason"], report["limits_reached"]


def reported(work: Path, key: str) -> Any:
    return json.loads((work / "report.json").read_text())[key]


@as_both_users
def test_memory_and_processes_meet_their_limits_and_the_report_says_which(
    cgroups: Cgroups, cli: Runner, work: Path
) -> None:
    box = bundle(cli, resources={"memory": "32M", "pids": 4, "nofile": 20})

    def run(script: str) -> Result:
        return box.shell(script, preexec_fn=cgroups.enter)

    result = run("exec dd if=/dev/zero of=/dev/null bs=100M count=1")
    assert ending(result, work) == (137, "oom", ["memory"])
    assert "ran out of memory, and the kernel killed a process: memory: 32M (policy.yaml:1)" in result.stderr
    assert 16 << 20 < reported(work, "peak_memory_bytes") <= 33 << 20
    assert ending(run("exec cat /dev/zero > /tmp/fill"), work) == (137, "oom", ["memory"])

    result = run("for n in 1 2 3 4 5 6; do sleep 900 & echo $n; done")
    assert (result.stdout, ending(result, work)) == ("1\n2\n3\n", (2, "exit", ["pids"]))
    result = run("ulimit -n; ulimit -n 21")
    assert (result.stdout, ending(result, work)) == ("20\n", (2, "exit", []))
    assert not cgroups.left_behind()


@as_root
def test_a_command_that_fails_is_told_of_the_limit_that_it_has_met(cgroups: Cgroups, cli: Runner) -> None:
    name = f"test-{os.urandom(6).hex()}"
    flags = ("-d", "--name", name, "--memory", "64M", "--pids", "9")
    assert cli.run("run", *flags, preexec_fn=cgroups.enter).output == ""
    try:
        for _ in range(2):
            done = cli.run("exec", name, "dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1")
            assert (done.status, "limit: the sandbox ran out of memory" in done.stderr) == (137, True)
            assert cli.run("exec", name, "false").stderr == ""
        forks = "for n in $(seq 20); do sleep 900 & done"
        assert "limit: the workload was refused a new process" in cli.run("exec", name, "sh", "-c", forks).stderr
    finally:
        cli.run("stop", "--timeout", "0", name)


@as_root
def test_running_out_of_memory_is_reported_when_the_kernel_picks_a_service(
    cgroups: Cgroups, cli: Runner, work: Path
) -> None:
    box = bundle(cli, resources={"memory": "32M"})
    with box.start("sh", "-c", "echo up; read go; exec cat /dev/zero > /tmp/fill", preexec_fn=cgroups.enter) as running:
        running.read_until("up\n")
        service = next(process for process in process_tree(running.pid) if process.name == "liteshield-fs")
        Path(f"/proc/{service.pid}/oom_score_adj").write_text("1000")
        assert ending(running.finish("go\n"), work) == (137, "oom", ["memory"])


def test_a_spinning_workload_is_throttled(cgroups: Cgroups, cli: Runner, work: Path) -> None:
    box = bundle(cli, resources={"cpus": 0.02, "timeout": "1s"})
    result = box.shell("while :; do :; done", preexec_fn=cgroups.enter)
    assert ending(result, work) == (124, "timeout", ["cpus", "timeout"])
    assert 0 < reported(work, "cpu_seconds") < 0.5


def test_the_next_launch_sweeps_a_killed_launchers_cgroups_and_no_others(cgroups: Cgroups, sandbox: Sandbox) -> None:
    box = sandbox(resources={"memory": "32M", "pids": 8})
    with box.start("sh", "-c", "echo up; cat", preexec_fn=cgroups.enter) as survivor:
        survivor.read_until("up\n")
        in_use = cgroups.left_behind()
        with box.start("sh", "-c", "echo up; cat", preexec_fn=cgroups.enter) as killed:
            killed.read_until("up\n")
            processes = process_tree(killed.pid)
            (cleaner,) = (process for process in processes if process.name == "liteshield-tidy")
            os.kill(cleaner.pid, signal.SIGKILL)
            killed.process.kill()
            killed.finish()
        wait_until(lambda: not any(process.is_alive() for process in processes), "the sandbox has ended")
        assert len(cgroups.left_behind()) == 2 * len(in_use) > 0
        assert box.run("true", preexec_fn=cgroups.enter).status == 0
        assert cgroups.left_behind() == in_use
        survivor.finish()
    assert not cgroups.left_behind()


def test_a_limit_that_cannot_be_enforced_starts_nothing_and_doctor_names_it(
    cgroups: Cgroups, cli: Runner, work: Path
) -> None:
    box = bundle(cli, resources={"pids": 8})
    for directory in cgroups.directories:
        directory.chmod(0o555)
    result = box.run("echo", "started", preexec_fn=cgroups.enter)
    assert (result.stdout, ending(result, work)) == ("", (125, "error", []))
    assert "cannot enforce pids: 8 (policy.yaml:1): cannot make a cgroup in" in result.stderr
    assert ("hint: start it with `systemd-run" if IS_VERSION_2 else "hint: run it as root") in result.stderr
    doctor = cli.run("doctor", "-p", "policy.yaml", "--format", "json", preexec_fn=cgroups.enter)
    failed = [check for check in json.loads(doctor.stdout)["checks"] if check["status"] == "failed"]
    assert [(check["name"], "as root" in check["fix"]) for check in failed] == [("resources.pids", True)]
    for directory in cgroups.directories:
        directory.chmod(0o755)


@pytest.mark.parametrize("script", ["trap '' TERM; sleep 100", "kill -TSTP $$; sleep 100"])
def test_a_timeout_ends_a_workload_that_resists(sandbox: Sandbox, script: str) -> None:
    result = sandbox(resources={"timeout": "300ms"}).shell(script)
    assert result.status == 124
    assert "timed out: timeout: 0.3s" in result.stderr


def test_the_report_tells_the_workloads_own_codes_from_the_sandboxs(cli: Runner, work: Path) -> None:
    box = bundle(cli, syscalls={"block": ["mkdir", "mkdirat"], "on_violation": "kill"})
    for code in (0, 124, 125, 137, 159):
        assert ending(box.shell(f"exit {code}"), work) == (code, "exit", [])
    assert ending(box.run("mkdir", "/tmp/a"), work) == (159, "violation", [])
    assert [(each["kind"], each["target"], each["count"]) for each in reported(work, "violations")] == [
        ("syscall", "mkdir", 1)
    ]
    assert box.shell("dd if=/dev/zero of=/dev/null bs=24M count=1").status == 0
    assert reported(work, "peak_memory_bytes") > 24 << 20
    assert reported(work, "cpu_seconds") > 0
    with box.start("sh", "-c", "echo up; cat") as running:
        running.read_until("up\n")
        os.kill(next(each.pid for each in process_tree(running.pid) if each.name == "liteshield-fs"), signal.SIGKILL)
        running.process.wait(30)
        assert ending(running.finish(), work) == (125, "error", [])


def test_run_reports_a_timeout_and_a_bad_policy_and_refuses_a_bad_place(cli: Runner, work: Path) -> None:
    result = cli.run("run", "--report", "report.json", "--timeout", "50ms", "sleep", "100")
    assert ending(result, work) == (124, "timeout", ["timeout"])
    assert ending(cli.run("run", "--report", "report.json", "-p", "absent.yaml", "true"), work) == (125, "error", [])
    result = cli.run("run", "--report", "absent/report.json", "echo", "started")
    assert (result.status, result.stdout) == (125, "")
    assert "cannot write absent/report.json" in result.stderr


def test_secrets_reach_the_workload_and_nothing_that_is_stored_or_shown(cli: Runner, work: Path) -> None:
    (work / "key").write_text("first-value\n")
    secrets = {"key": {"file": "key", "env": "KEY"}, "token": {"from_env": "TOKEN"}}
    cli = cli.with_environment(TOKEN="second-value")
    box = bundle(cli, secrets=secrets)
    result = box.shell("cat /run/secrets/*; echo :$KEY:$TOKEN:; exec 2>&-; echo > /run/secrets/key; echo > /usr/$KEY")
    assert result.stdout == "first-value\nsecond-value:first-value::\n"
    assert '"/usr/***"' in result.stderr
    assert '"/run/secrets/key", O_WRONLY' in result.stderr
    shown = result.stderr + cli.run("explain", "policy.yaml", "--format", "json").output
    for text in (shown.encode(), (work / "bundle" / "plan").read_bytes(), (work / "report.json").read_bytes()):
        assert b"first-value" not in text
        assert b"second-value" not in text

    result = Runner(box.identity, work, {}, box.prefix).run("true")
    assert (result.status, "the variable TOKEN, which holds a secret, is not set" in result.stderr) == (125, True)
    (work / "key").unlink()
    assert "cannot read the secret in" in box.run("true").stderr


@as_root
def test_a_host_user_has_its_own_rights_and_roots_secrets_limits_and_report(
    cgroups: Cgroups, cli: Runner, work: Path
) -> None:
    (work / "shared").mkdir()
    (work / "shared").chmod(0o777)
    (work / "shared" / "key").write_text("value")
    (work / "shared" / "key").chmod(0o600)
    mounts = [{"path": "/shared", "type": "host", "source": "shared", "mode": "rw"}]
    keys = {"filesystem": mounts, "secrets": {"key": {"file": "shared/key"}}, "resources": {"pids": 9}}
    box = bundle(cli, "--host-user", f"{ORDINARY.uid}:{ORDINARY.gid}", **keys)
    script = "touch /shared/made; cat /run/secrets/key; echo; read go; cat /shared/key"
    with box.start("sh", "-c", script, preexec_fn=cgroups.enter) as running:
        assert running.read_until("\n") == "value\n"
        for process in process_tree(running.pid):
            assert "Uid:" + f"\t{ORDINARY.uid}" * 3 in Path(f"/proc/{process.pid}/status").read_text()
        result = running.finish("go\n")
    assert "Permission denied" in result.stderr
    assert ending(result, work) == (1, "exit", [])
    assert ((work / "shared" / "made").stat().st_uid, (work / "report.json").stat().st_uid) == (ORDINARY.uid, 0)
    assert not cgroups.left_behind()


def test_only_root_can_choose_a_host_user(cli: Runner) -> None:
    result = cli.run("run", "--host-user", "root", "true")
    assert (result.status, "only root can act as" in result.stderr) == (125, True)
