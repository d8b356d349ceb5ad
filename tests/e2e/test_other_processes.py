"""A hostile guest reaches no process outside, though it has the same user, and none of its own outlasts the sandbox."""

import os
import signal
import struct
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.forger import BUFFER, Forger, forging
from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.process_tree import Process, process_tree
from tests.support.programs import Programs
from tests.support.runner import Runner, Running, wait_until

pytestmark = [pytest.mark.also_under("no-namespaces", "kvm"), pytest.mark.always_under("no-namespaces")]

QUEUED = struct.pack("iii116x", 0, 0, -1)
LOWEST_PRIORITY = struct.pack("<IIQi", 48, os.SCHED_OTHER, 0, 19)
FIRST_CPU = b"\1"
RUNTIME_FD, EMPTY_PATH, NO_FOLLOW = 4, 0x1000, 0x100
# It leaves its group, its session and its parent, and ignores what can be ignored.
DAEMON = "(trap '' HUP TERM; setsid sh -c 'sleep 1000 & echo ready; wait' &)"


@pytest.fixture
def forger(programs: Programs, sources: Path) -> Path:
    return programs.c(sources / "forger.c")


@pytest.fixture
def bystanders(native: Runner) -> Iterator[list[int]]:
    """One that sleeps, and one that has ended and has not been collected."""
    with native.start("sleep", "600") as sleeper, native.start("true") as ended:
        os.waitid(os.P_PID, ended.pid, os.WEXITED | os.WNOWAIT)
        yield [sleeper.pid, ended.pid]
        assert sleeper.process.poll() is None


def cpu_clock(pid: int) -> int:
    return ~pid << 3 | 2


def try_to_reach(guest: Forger, pid: int) -> dict[str, str]:
    """Every way in which a guest can name a process, without the runtime."""
    files = ("", "/cmdline", "/environ", "/maps", "/stat", "/status", f"/task/{pid}/comm")
    return {
        "kill": guest.call_kernel("kill", pid, 0).outcome,
        "queue": guest.call_kernel("rt_sigqueueinfo", pid, 0, BUFFER, text=QUEUED).outcome,
        "queue for a thread": guest.call_kernel("rt_tgsigqueueinfo", pid, pid, 0, BUFFER, text=QUEUED).outcome,
        "priority": guest.ask_core("set_scheduling", pid, text=LOWEST_PRIORITY).outcome,
        "CPUs": guest.ask_core("set_affinity", pid, text=FIRST_CPU).outcome,
        "CPU time": guest.ask_core("read_cpu_clock", pid, 2).outcome,
        **{f"look at {name}": guest.outcome("look", f"/proc/{pid}{name}") for name in files},
        **{f"open {name}": guest.try_open(f"/proc/{pid}{name}") for name in files},
    }


def threads_of(process: Process) -> list[int]:
    return [int(path.name) for path in Path(f"/proc/{process.pid}/task").iterdir()]


@as_both_users
@pytest.mark.not_under("kvm")
def test_no_process_outside_is_signalled_inspected_or_reprioritised(sandbox: Sandbox, forger, bystanders) -> None:
    def scheduling() -> list[object]:
        return [(os.getpriority(os.PRIO_PROCESS, pid), os.sched_getaffinity(pid)) for pid in targets]

    with forging(sandbox(), forger) as guest:
        own = guest.own_pid
        services = [each for each in process_tree(guest.pid) if each.name not in ("forger", "liteshield-keep")]
        targets = [*bystanders, *(thread for each in services for thread in threads_of(each))]
        before = scheduling()
        for pid in targets:
            assert [way for way, outcome in try_to_reach(guest, pid).items() if outcome == "done"] == [], pid
            assert guest.call_kernel("clock_gettime", cpu_clock(pid), BUFFER).outcome != "done"
            assert guest.call_kernel("setpgid", pid, 0).outcome != "done"
            assert guest.call_kernel("prlimit64", pid, 0, 0, BUFFER).outcome != "done"
            assert guest.call_runtime("kill", pid, signal.SIGKILL).outcome == "ESRCH"
        assert scheduling() == before
        assert set(try_to_reach(guest, own).values()) == {"done"}
        assert guest.call_kernel("clock_gettime", cpu_clock(0), BUFFER).outcome == "done"


@pytest.mark.not_under("kvm")
def test_a_signal_to_everyone_stays_inside(sandbox: Sandbox, forger: Path, bystanders: list[int]) -> None:
    with forging(sandbox(), forger) as guest:
        own = guest.own_pid
        assert guest.call_kernel("kill", -1, signal.SIGSTOP).outcome == "done"
        tree = {each.pid: each.name for each in process_tree(guest.pid)} | {bystanders[0]: "sleep"}

        def stopped() -> list[str]:
            return [name for pid, name in tree.items() if ") T " in Path(f"/proc/{pid}/stat").read_text()]

        wait_until(stopped, "the housekeeper has stopped")
        assert guest.outcome("look", f"/proc/{own}") == "done"
        assert stopped() == ["liteshield-keep"]
        guest.call_kernel("kill", -1, signal.SIGCONT)


def test_programs_see_only_the_sandboxs_processes(sandbox: Sandbox, bystanders: list[int]) -> None:
    script = f"""
        sleep 5 & child=$!
        true & wait $!
        ps -eo ppid=,sid=,comm= | sed "s/^ *$$ /shell /" | tr -s ' '
        kill -0 1 $child; kill -0 {bystanders[0]} 2>/dev/null || echo gone
        cat /proc/sys/kernel/hostname; kill $child
    """
    expected = [" 1 1 sh", "shell 1 sleep", "shell 1 ps", "shell 1 sed", "shell 1 tr", "gone", "liteshield"]
    seen = sandbox().shell(script).output.splitlines()
    assert seen.pop(0) == " 0 1 init"
    # A child may be listed before it has executed its program, or before it exists.
    assert (seen[0], seen[-2:]) == (expected[0], expected[-2:])
    assert "shell 1 ps" in seen
    assert set(seen) <= {*expected, "shell 1 sh"}


def test_one_process_reads_anothers_cpu_time(sandbox: Sandbox) -> None:
    script = """if True:
        import os, time
        child = os.fork()
        while child == 0:
            pass
        while time.clock_gettime(~child << 3 | 2) < 0.05:
            time.sleep(0.01)
        os.kill(child, 9)
        print(os.wait4(child, 0)[2][:2] >= (0, 0), time.clock_gettime(~os.getpid() << 3 | 2) > 0)
    """
    assert sandbox().run("python3", "-c", script).output == "True True\n"


@as_both_users
@pytest.mark.not_under("kvm")
def test_the_kernel_neither_dates_nor_executes_what_is_read_only(sandbox: Sandbox, forger, native, work) -> None:
    assert native.shell("mkdir ro; echo text >ro/file; touch -d 2001-01-01 ro/file").output == ""
    before = (work / "ro/file").stat().st_mtime
    with forging(sandbox(host_mount("/ro", work / "ro")), forger) as guest:
        assert guest.call_kernel("utimensat", guest.descriptor(guest.open("/ro/file")), 0, 0, 0).outcome != "done"
        executed = guest.call_kernel("execveat", RUNTIME_FD, BUFFER, 0, 0, EMPTY_PATH, text=b"/usr/bin/true")
        assert executed.outcome in ("ENOENT", "EACCES")
    assert (work / "ro/file").stat().st_mtime == before


def ready_tree(running: Running) -> list[Process]:
    running.read_until("ready\n")
    return process_tree(running.pid)


def assert_all_end(tree: list[Process]) -> None:
    try:
        wait_until(lambda: not any(process.is_alive() for process in tree), f"all of {tree} have ended")
    finally:
        for process in tree:
            if process.is_alive():
                os.kill(process.pid, signal.SIGKILL)


@as_both_users
def test_a_daemon_has_ended_when_the_launcher_does(sandbox: Sandbox) -> None:
    with sandbox().start("sh", "-c", f"{DAEMON}; read line") as running:
        tree = ready_tree(running)
        assert running.finish("\n").status == 0
        assert [process for process in tree if process.is_alive()] == []


@as_both_users
@pytest.mark.parametrize("victim", ["liteshield", "liteshield-init", "liteshield-core", "liteshield-fs"])
def test_a_daemon_ends_whichever_process_is_killed(sandbox: Sandbox, victim: str) -> None:
    with sandbox().start("sh", "-c", f"{DAEMON}; read line") as running:
        tree = ready_tree(running)
        wait_until(lambda: victim in {each.name for each in process_tree(running.pid)}, f"{victim} has its name")
        os.kill(next(each.pid for each in process_tree(running.pid) if each.name == victim), signal.SIGKILL)
        assert_all_end(tree)


def test_the_workload_ends_when_all_of_the_sandboxs_own_processes_are_killed_at_once(sandbox: Sandbox) -> None:
    with sandbox().start("sh", "-c", "sleep 1000 & echo ready; wait") as running:
        tree = ready_tree(running)
        time.sleep(0.1)
        own = [each for each in process_tree(running.pid) if each.name.startswith("liteshield")]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in reversed(own):
                if process.is_alive():
                    os.kill(process.pid, number)
        assert_all_end(tree)


@needs_root
@pytest.mark.parametrize("identity", [ROOT])
def test_roots_workload_is_not_root_on_the_host(sandbox: Sandbox, work: Path) -> None:
    script = (
        "umask 077; id -u >file; cat file /proc/self/environ >/dev/null; stat -c %u /proc/self/; echo ready; read x"
    )
    with sandbox().start("sh", "-c", script) as running:
        assert running.read_until("ready\n") == "0\nready\n"
        guests = [each for each in process_tree(running.pid) if each.name in ("sh", "liteshield-keep")]
        assert len(guests) == 2
        for process in guests:
            lines = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
            assert "0" not in [*lines["Uid"].split(), *lines["Gid"].split(), *lines["Groups"].split()]
            assert int(lines["CapPrm"], 16) == 0
    assert ((work / "file").read_text(), (work / "file").stat().st_uid) == ("0\n", 0)
