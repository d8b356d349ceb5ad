"""What is particular to the kvm engine. Tests marked `also_under("kvm")` run in it too."""

import json
import re
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import needs_root
from tests.support.kvm import with_kvm
from tests.support.process_tree import process_tree
from tests.support.programs import Programs
from tests.support.runner import Runner

pytestmark = pytest.mark.kvm

ROOT = Path(__file__).parents[2]
GUEST_END = 0x680000000000


def test_a_pipeline_runs_on_the_same_mounts_and_denials(sandbox: Sandbox) -> None:
    view = {"path": "/etc/passwd", "type": "view", "content": "guest:x:7:7::/:/bin/sh\n"}
    result = sandbox(view, engine="kvm").shell("cat /etc/passwd | busybox cut -d: -f1; touch /usr/new")
    assert result.stdout == "guest\n"
    assert 'denied: openat("/usr/new"' in result.stderr


def test_python_threads_and_the_clock_work(sandbox: Sandbox, native: Runner, programs: Programs, sources: Path) -> None:
    runner = sandbox(engine="kvm")
    assert runner.run("python3", programs.copy(sources / "python_workload.py"), "threads").output == "2646700\n"
    before, inside, after = (int(each.run("date", "+%s%N").output) for each in (native, runner, native))
    assert before <= inside <= after


def test_back_to_back_transfers_keep_their_bytes_and_their_signal(sandbox: Sandbox, native: Runner) -> None:
    copy = "dd if=big of=copy bs=8k status=none"
    script = f"{copy} && cmp big copy; (ulimit -f 8192; {copy}); echo $?; wc -c <copy"
    assert native.shell("seq 1000000 >big").output == ""
    assert sandbox(engine="kvm").shell(script).stdout == native.shell(script).stdout == "153\n4194304\n"


@pytest.mark.parametrize("engine", ["kvm", "userspace"])
@pytest.mark.parametrize("mode", ["signals", "vfork", "cpus"])
def test_racing_signals_nested_children_and_cpu_numbers_are_as_on_the_host(
    mode: str, engine: str, sandbox: Sandbox, native: Runner, programs: Programs, sources: Path
) -> None:
    program = programs.c(sources / "vm_tasks.c")
    assert sandbox(engine=engine).run(program, mode).output == native.run(program, mode).output


def test_any_limit_on_the_stack_survives_exec(sandbox: Sandbox) -> None:
    script = "ulimit -s; ulimit -s 8192; ulimit -s unlimited 2>/dev/null; sh -c 'echo ran'"
    runner = sandbox(engine="kvm")
    raised = Runner(runner.identity, runner.directory, runner.environment, ("prlimit", "--stack=unlimited"))
    assert raised.run(*runner.prefix, "sh", "-c", script).output == "unlimited\nran\n"


@pytest.mark.parametrize("limit", ["-v", "-d"])
def test_a_limit_on_memory_is_left_to_the_program(limit: str, sandbox: Sandbox) -> None:
    fill = "dd if=/dev/zero of=/dev/null count=1 status=none 2>/dev/null"
    script = f"ulimit {limit} 50000; ulimit {limit}; {fill} bs=8M; echo $?; {fill} bs=100M; echo $?"
    assert sandbox(engine="kvm").shell(script).output == "50000\n0\n1\n"


@pytest.mark.parametrize("limit", [40, 41])
def test_a_process_that_a_limit_keeps_from_running_ends(limit: int, sandbox: Sandbox) -> None:
    """Where KVM adds a thread to each process, one of the two limits allows a fork and not that thread."""
    deeper = f"ulimit -u {limit}; deeper() {{ (deeper; :); }}; deeper; echo ended"
    result = sandbox(engine="kvm").run("busybox", "sh", "-c", deeper)
    assert result.stdout == "ended\n"
    assert "can't fork" in result.stderr or "a limit refuses it" in result.stderr


def test_proc_does_not_say_where_the_monitor_is(sandbox: Sandbox) -> None:
    shown = sandbox(engine="kvm").shell("cat /proc/self/maps /proc/self/smaps; echo; cat /proc/self/stat").output
    mappings, _, stat = shown.partition("\n\n")
    assert 0 < max(int(start, 16) for start in re.findall(r"(?m)^([0-9a-f]+)-", mappings)) < GUEST_END
    assert not [field for field in stat.split()[3:] if GUEST_END <= int(field) < 1 << 47]


def test_a_guest_that_asks_the_monitor_itself_reaches_none_of_it(
    sandbox: Sandbox, programs: Programs, sources: Path
) -> None:
    with sandbox(engine="kvm").start(programs.c(sources / "vm_guest.c")) as running:
        running.read_until("ready\n")
        (guest,) = (process for process in process_tree(running.pid) if process.name == "vm_guest")
        (stack,) = re.findall(r"(?m)^([0-9a-f]+)-.*\[stack\]$", Path(f"/proc/{guest.pid}/maps").read_text())
        outcomes = [line.split()[1] for line in running.finish(f"{stack}\n").output.splitlines()]
    ranges = ["ENOMEM", "ENOMEM", "EINVAL", "EINVAL", "ENOMEM", "ENOMEM", "EFAULT", "EINVAL", "ENOMEM"]
    assert outcomes == ["EFAULT"] * 16 + ranges + ["EBADF", "EBADF", "ENOSYS"] * 4 + ["SIGSEGV"] * 7


def test_a_guest_does_not_get_the_calls_that_the_filter_allows_for_the_monitor(
    sandbox: Sandbox, programs: Programs, sources: Path
) -> None:
    looking_for_holes = ["msync", "mincore", "mlockall", "munlockall"]
    runner = sandbox(
        engine="kvm", syscalls={"block": ["clone", "clone3", "fork", "vfork", "madvise", *looking_for_holes]}
    )
    lines = runner.run(programs.c(sources / "vm_guest.c"), "own").stdout.splitlines()
    assert lines == ["madvise EPERM", "madvise EPERM", "clone EPERM"]


def test_the_monitor_knows_every_host_call_of_the_runtime(cli: Runner, work: Path) -> None:
    (work / "data").mkdir()
    mount = "{path: /data, source: ./data, type: host, mode: rw}"
    (work / "policy.yaml").write_text(f"version: 1\nextends: [base]\nfilesystem: [{mount}]\n")
    calls = json.loads(cli.run("explain", "policy.yaml", "--format", "json").output)["host_interface"]["guest"]
    known = re.findall(r"(?:\[|case )SYS_(\w+)", (ROOT / "runtime/kvm/calls.c").read_text())
    assert set(calls) | {"arch_prctl", "getrandom", "seccomp", "set_tid_address", "sigaltstack"} == set(known)


@needs_root
def test_without_access_to_the_device_run_refuses_and_doctor_says_why(cli: Runner, work: Path) -> None:
    locked_out = with_kvm(cli, "600")
    (work / "policy.yaml").write_text("version: 1\nextends: [base]\nengine: kvm\n")
    result = locked_out.run("run", "-p", "policy.yaml", "--", "true")
    assert result.status == 125
    assert "cannot use /dev/kvm: Permission denied" in result.stderr
    result = locked_out.run("doctor", "-p", "policy.yaml")
    assert result.status == 1
    assert "usermod -aG kvm" in result.stdout


@pytest.mark.parametrize("key", ["network: {mode: switch}", "scheduling: {futex_slots: 64}"])
def test_what_the_engine_cannot_do_is_refused(key: str, cli: Runner, work: Path) -> None:
    (work / "policy.yaml").write_text(f"version: 1\nengine: kvm\n{key}\n")
    assert "policy.yaml:3:" in cli.run("explain", "policy.yaml").stderr
