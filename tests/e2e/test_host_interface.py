"""What `explain` prints is what the kernel enforces on each process of a live sandbox."""

import fcntl
import json
import os
from pathlib import Path
from typing import Any

import pytest
from ruamel.yaml import YAML

from tests.support.bpf import ALLOW, ARCH_I386, X32_BIT, reachable_syscalls, run
from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import as_both_users
from tests.support.live_filters import installed_filters
from tests.support.plugins import EXAMPLES, build_plugin, plugin_mount
from tests.support.process_tree import process_tree
from tests.support.runner import Runner, wait_until
from tests.support.stage import Stage

CATALOGUE = YAML(typ="safe").load(Path(__file__).parents[2] / "policies" / "syscalls.yaml")
NAMES = {entry["number"]: name for name, entry in CATALOGUE["syscalls"].items()}
DOORBELL = 215
ROLES = {"liteshield": "supervisor", "liteshield-init": "supervisor"} | {
    f"liteshield-{service}": service for service in ("core", "fs", "net")
}
ROLES["liteshield-find"] = "fs"  # The file finder is a fork of it, with its filter.
ROLES["liteshield-link"] = "carrier"
ROLES["liteshield-plug"] = "supervisor"

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the kernel shows installed filters only to root")


def threads_of(root: int) -> list[tuple[str, Path]]:
    tree = process_tree(root)
    plugins = {process_tree(process.pid)[-1] for process in tree if process.name == "liteshield-plug"}
    return [
        ("plugin /p" if process in plugins else ROLES.get(process.name, "guest"), task)
        for process in tree
        for task in Path(f"/proc/{process.pid}/task").iterdir()
        if not (task / "comm").read_text().startswith("kvm-")  # KVM's own thread never leaves the kernel.
    ]


def status_of(task: Path) -> dict[str, str]:
    return {key: value.strip() for key, _, value in (line.partition(":") for line in (task / "status").open())}


def live_interface(root: int) -> dict[str, list[set[str]]]:
    """For each role, what each of its threads can pass to the kernel."""
    wait_until(lambda: all(status_of(task)["State"][0] == "S" for _, task in threads_of(root)), "all are asleep")
    interface: dict[str, list[set[str]]] = {}
    for role, task in threads_of(root):
        filters = installed_filters(int(task.name))
        assert not reachable_syscalls(filters, arch=ARCH_I386)
        assert not reachable_syscalls(filters, [DOORBELL, *range(X32_BIT, X32_BIT + 1024)])
        interface.setdefault(role, []).append({NAMES[number] for number in reachable_syscalls(filters)})
    return interface


def assert_explain_matches(runner: Runner, cli: Runner) -> dict[str, Any]:
    policy = Path(str(runner.prefix[-1])).parents[1] / "policy.yaml"
    explained = json.loads(cli.run("explain", policy, "--format", "json").output)["host_interface"]
    with runner.start("cat") as running:
        running.send("started\n")
        running.read_until("started\n")
        live = live_interface(running.pid)
        assert running.finish().status == 0
    expected = {"guest": explained["guest"], "supervisor": explained["supervisor"], **explained["services"]}
    assert live.keys() == expected.keys()
    for role, threads in live.items():
        assert threads == [set(expected[role])] * len(threads), role
    assert set(explained["union"]) == {name for threads in live.values() for name in threads[0]}
    return explained


@as_both_users
def test_base_with_a_port_and_a_writable_mount_stays_within_76_calls(
    sandbox: Sandbox, cli: Runner, host_port: int
) -> None:
    explained = assert_explain_matches(sandbox(network={"mode": "proxy", "publish": [f"{host_port}:80"]}), cli)
    assert explained["services"].keys() == {"core", "fs", "net"}
    assert len(explained["union"]) <= 76


def test_under_stack_only_the_nat_service_has_socket_calls(sandbox: Sandbox, cli: Runner, host_port: int) -> None:
    network = {"mode": "stack", "publish": [f"{host_port}:80", f"{host_port}:80/udp"], "allow": ["host:9"]}
    services = assert_explain_matches(sandbox(network=network), cli)["services"]
    socket_calls = {"socket", "connect", "accept4", "setsockopt", "sendmsg", "recvmsg"}
    assert socket_calls <= set(services["carrier"])
    assert not (socket_calls | {"shutdown"}) & set(services["net"])


def test_under_switch_the_guest_has_no_call_that_aims_a_socket(sandbox: Sandbox, cli: Runner, host_port: int) -> None:
    network = {"mode": "switch", "publish": [f"{host_port}:80"], "allow": ["host:9"]}
    runner = sandbox(network=network)
    guest = set(assert_explain_matches(runner, cli)["guest"])
    assert {"sendto", "recvfrom"} <= guest
    assert not {"socket", "connect", "bind", "listen", "accept", "accept4", "sendmsg", "sendmmsg"} & guest

    # Net shares each socket's flags and owner with the guest, whose fcntl is only for locking files.
    with runner.start("cat") as running:
        running.send("started\n")
        running.read_until("started\n")
        filters = installed_filters(next(int(task.name) for role, task in threads_of(running.pid) if role == "guest"))
    number = CATALOGUE["syscalls"]["fcntl"]["number"]
    passed = {command for command in range(2048) if all(run(each, number, (64, command)) == ALLOW for each in filters)}
    assert passed == {fcntl.F_OFD_GETLK, fcntl.F_OFD_SETLK}


def test_the_kvm_engine_adds_three_calls_to_the_union(sandbox: Sandbox, cli: Runner, host_port: int) -> None:
    runner = sandbox(engine="kvm", network={"mode": "proxy", "publish": [f"{host_port}:80"]})
    explained = assert_explain_matches(runner, cli)
    assert "ioctl" in explained["guest"]
    assert len(explained["union"]) <= 79


@as_both_users
def test_a_plugin_has_what_it_declares_and_no_capability(stage: Stage, sandbox: Sandbox, cli: Runner) -> None:
    program = build_plugin(stage, EXAMPLES / "memory.c")
    runner = sandbox(plugin_mount("/p", program, mode="rw", host_calls=["fdatasync", "clone"]))
    explained = assert_explain_matches(runner, cli)
    assert "fdatasync" in explained["services"]["plugin /p"]
    assert "fdatasync" in explained["union"]
    assert "openat" not in explained["union"]
    with runner.start("cat") as running:
        running.send("started\n")
        running.read_until("started\n")
        assert {int(status_of(task)["CapPrm"], 16) for role, task in threads_of(running.pid) if role != "fs"} == {0}


def test_a_narrower_policy_has_narrower_filters(sandbox: Sandbox, cli: Runner, work: Path) -> None:
    read_only = [host_mount(path, work) for path in (work, "/tmp", "/var/tmp", "/run", "/dev/shm")]
    runner = sandbox(*read_only, syscalls={"allow": ["@basic", "@file-io", "@file-system"], "on_violation": "kill"})
    explained = assert_explain_matches(runner, cli)
    assert explained["services"].keys() == {"core", "fs"}
    assert not {"clone", "execveat", "pwrite64", "unlinkat", "renameat2", "accept4"} & set(explained["union"])


@as_both_users
def test_only_roots_fs_service_keeps_any_capability(sandbox: Sandbox, native: Runner) -> None:
    with sandbox().start("cat") as running:
        running.send("started\n")
        running.read_until("started\n")
        wait_until(lambda: all(status_of(task)["Seccomp"] == "2" for _, task in threads_of(running.pid)), "confined")
        held = {(role, int(status_of(task)["CapPrm"], 16)) for role, task in threads_of(running.pid)}
    chown_override_and_owner = 0b1011 if native.identity.uid == 0 else 0
    assert held == {("supervisor", 0), ("core", 0), ("guest", 0), ("fs", chown_override_and_owner)}
