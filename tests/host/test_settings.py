"""`sysctls` and `scheduling`, and the keys that mean the same in every engine."""

import os
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.runner import Runner

LAST_CPU = max(os.sched_getaffinity(0))
SCHEDULE = """
import os
try:
    os.sched_setaffinity(0, range(1024))
except OSError:
    pass
print(os.sched_getscheduler(0), os.sched_getparam(0).sched_priority, os.nice(0), *os.sched_getaffinity(0))
"""
FUTEX_HASH = """
import os, threading
def hold():
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    import ctypes
    print(ctypes.CDLL(None).prctl(78, 2, 0, 0, 0), flush=True)
hold()
if os.fork() == 0:
    hold()
    os._exit(0)
os.wait()
"""


@as_both_users
def test_sysctls_change_the_sandbox_and_not_the_host(host: Sandbox) -> None:
    files = ("/proc/sys/net/core/somaxconn", "/proc/sys/net/ipv4/ip_local_port_range", "/proc/sys/kernel/msgmax")
    before = [Path(file).read_text() for file in files]
    sysctls = {"net.core.somaxconn": 77, "net.ipv4.ip_local_port_range": "40000 40100", "kernel.msgmax": 1234}
    assert host(sysctls=sysctls, user="root").run("cat", *files).output.split() == ["77", "40000", "40100", "1234"]
    assert [Path(file).read_text() for file in files] == before


@pytest.mark.parametrize(("name", "value"), [("net.ipv4.no_such_thing", "1"), ("net.core.somaxconn", "1 2")])
def test_a_sysctl_that_the_kernel_refuses_ends_the_sandbox(host: Sandbox, name: str, value: str) -> None:
    result = host(sysctls={name: value}).run("true")
    assert (result.status, f'cannot set {name} to "{value}"' in result.stderr) == (125, True)


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_scheduling_applies_and_cannot_be_left(sandbox: Sandbox, engine: str) -> None:
    runner = sandbox(engine=engine, scheduling={"policy": "batch", "priority": 19, "cpus": str(LAST_CPU)})
    result = runner.run("python3", "-Sc", SCHEDULE)
    assert result.output.split() == [str(os.SCHED_BATCH), "0", "19", str(LAST_CPU)]
    assert "the policy chooses the CPUs" in result.stderr


def test_an_ordinary_user_is_refused_real_time(host: Sandbox) -> None:
    result = host(scheduling={"policy": "fifo", "priority": 98}).run("true")
    assert (result.status, "cannot apply `scheduling`" in result.stderr) == (125, True)


@needs_root
@pytest.mark.parametrize("identity", [ROOT])
def test_a_real_time_workload_that_spins_still_times_out(host: Sandbox, native: Runner) -> None:
    if native.run("chrt", "--fifo", "1", "true").status:
        pytest.skip("the host grants no real-time scheduling")
    runner = host(scheduling={"policy": "fifo", "priority": 1, "cpus": str(LAST_CPU)}, resources={"timeout": "300ms"})
    result = runner.shell("chrt -p $$; chrt --fifo 2 true || while :; do :; done")
    assert (result.status, result.stdout.split()[5::6]) == (124, ["SCHED_FIFO", "1"])


def test_the_userspace_engine_sizes_the_futex_hash_of_each_process(sandbox: Sandbox, native: Runner) -> None:
    if native.run("python3", "-Sc", FUTEX_HASH).output.startswith("-1"):
        pytest.skip("the kernel has no private futex hash")
    assert (
        sandbox(engine="userspace", scheduling={"futex_slots": 512}).run("python3", "-Sc", FUTEX_HASH).output
        == "512\n512\n"
    )


def test_secrets_limits_and_the_host_name_apply(host: Sandbox) -> None:
    secrets = {"token": {"from_env": "TOKEN", "env": "INNER"}}
    runner = host(secrets=secrets, hostname="inner", resources={"nofile": 33}).with_environment(TOKEN="hunter2")
    script = 'cat /run/secrets/token; echo " $INNER $TOKEN"; ulimit -Hn; uname -n; ls /proc/self/fd'
    assert runner.shell(script).output.split() == ["hunter2", "hunter2", "33", "inner", "0", "1", "2", "3"]
