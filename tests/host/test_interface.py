"""What `explain` prints for the host engine is what the kernel enforces on each process."""

import json
import os
import signal
from pathlib import Path

import pytest

from liteshield.policy.catalogue import catalogue
from tests.support.bpf import ARCH_I386, X32_BIT, reachable_syscalls
from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.live_filters import installed_filters
from tests.support.process_tree import process_tree
from tests.support.runner import Runner, wait_until

ROLES = {
    "liteshield": "supervisor",
    "liteshield-init": "supervisor",
    "liteshield-core": "core",
    "liteshield-mon": "monitor",
    "cat": "guest",
}
CAP_KILL = 5


def status_of(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def is_settled(pid: int) -> bool:
    return (status_of(pid)["Seccomp"], status_of(pid)["State"][0]) == ("2", "S")


@pytest.mark.skipif(os.geteuid() != 0, reason="the kernel shows installed filters only to root")
@as_both_users
def test_explain_matches_the_live_filters(host: Sandbox, cli: Runner) -> None:
    runner = host(syscalls={"allow": ["@basic", "@file-io", "ptrace"], "block": ["flock"]})
    policy = Path(str(runner.prefix[0])).parents[1] / "policy.yaml"
    explained = json.loads(cli.run("explain", policy, "--format", "json").output)["host_interface"]
    expected = {"guest": explained["guest"], "supervisor": explained["supervisor"], **explained["services"]}
    names = {call.number: name for name, call in catalogue().syscalls.items()}
    with runner.start("cat") as running:
        running.send("started\n")
        running.read_until("started\n")
        processes = process_tree(running.pid)
        wait_until(lambda: all(is_settled(process.pid) for process in processes), "all are confined")
        processes = process_tree(running.pid)
        assert {ROLES[process.name] for process in processes} == expected.keys()
        for process in processes:
            filters, role = installed_filters(process.pid), ROLES[process.name]
            assert not reachable_syscalls(filters, arch=ARCH_I386)
            assert not reachable_syscalls(filters, range(X32_BIT, X32_BIT + 1024))
            assert sorted(names[number] for number in reachable_syscalls(filters)) == expected[role], role
            assert int(status_of(process.pid)["CapPrm"], 16) == (role == "core") << CAP_KILL
        assert running.finish().status == 0


@pytest.mark.parametrize("victim", ["liteshield", "liteshield-core", "liteshield-mon"])
def test_the_sandbox_ends_with_any_of_its_trusted_processes(host: Sandbox, victim: str) -> None:
    with host().start("sh", "-c", "echo started; exec sleep 100") as running:
        running.read_until("started\n")
        os.kill(next(process.pid for process in process_tree(running.pid) if process.name == victim), signal.SIGKILL)
        # The output ends only when the workload has.
        assert running.finish().status == (137 if victim == "liteshield" else 125)
