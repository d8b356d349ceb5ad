"""`services` pins each service to CPUs, and makes it poll."""

import os
from pathlib import Path

from tests.support.bundles import Sandbox
from tests.support.plugins import memory_mount
from tests.support.process_tree import process_tree
from tests.support.runner import wait_until
from tests.support.stage import Stage

SERVICES = ("fs", "net", "core", "plugins")


def services_of(root: int) -> dict[str, int]:
    pids = {process.name.removeprefix("liteshield-"): process.pid for process in process_tree(root)}
    return {name: pids[name] for name in SERVICES[:-1]} | {"plugins": process_tree(pids["plug"])[-1].pid}


def test_services_keep_to_their_cpus_and_the_workload_keeps_the_callers(
    stage: Stage, sandbox: Sandbox, host_port: int
) -> None:
    cpus = os.sched_getaffinity(0)
    runner = sandbox(
        memory_mount(stage, "/m"),
        services={name: {"cpus": max(cpus), "spin": "2ms"} for name in SERVICES},
        network={"mode": "proxy", "publish": [f"{host_port}:80"]},
    )
    with runner.start("sh", "-c", "nproc >/m/count; cat /m/count; read go") as running:
        assert running.read_until("\n") == f"{len(cpus)}\n"
        tasks = [task for pid in services_of(running.pid).values() for task in Path(f"/proc/{pid}/task").iterdir()]
        wait_until(lambda: all("(sleeping)" in (task / "status").read_text() for task in tasks), "the polling ends")
        assert {frozenset(os.sched_getaffinity(int(task.name))) for task in tasks} == {frozenset({max(cpus)})}
        assert running.finish("\n").status == 0


def test_a_cpu_that_the_caller_lacks_is_refused(sandbox: Sandbox) -> None:
    result = sandbox(services={"fs": {"cpus": "1023"}}).run("true")
    assert result.status == 125
    assert "cannot run fs on CPU 1023: the caller does not have it (policy.yaml:" in result.stderr
