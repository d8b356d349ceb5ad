"""`profile record` as a command: whom it traces, how it ends, and what it says."""

import os
import signal
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.identity import Identity
from tests.support.programs import Programs
from tests.support.recording import Recorder, read_messages_until, with_each_tracer
from tests.support.runner import Runner, read_until, wait_until

SERVER = """
import socket, subprocess, sys, threading
held = open("held")
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
def serve():
    for name in sys.stdin:
        subprocess.run(["cat", name.strip()])
threading.Thread(target=serve).start()
print("ready", flush=True)
"""


def status_field(pid: int, name: str) -> str:
    return Path(f"/proc/{pid}/status").read_text().partition(f"\n{name}:")[2].split()[0]


@with_each_tracer
def test_neither_the_launcher_nor_another_process_is_recorded(recorder: Recorder, native: Runner, work: Path) -> None:
    (work / "other").write_text("")
    with recorder.start("--syscalls", "exact", "--", "/bin/busybox", "cat") as recording:
        recording.send("running\n")
        recording.read_until("running\n")
        assert native.shell("cat other; mkdir made").status == 0
        assert recording.finish().status == 0
    assert recorder.mounts() == {}
    assert not {"execve", "mkdir", "setpgid", "wait4", "clone", "dup2"} & set(recorder.policy()["syscalls"]["allow"])
    assert recorder.replay.run(text="again").output == "again"


@with_each_tracer
def test_a_running_process_is_recorded_and_left_running(
    recorder: Recorder, native: Runner, work: Path, host_port: int, identity: Identity
) -> None:
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if identity.uid != 0 and scope.exists() and int(scope.read_text()):
        pytest.skip("Yama keeps an ordinary user from attaching to a process")
    for name in ("held", "before", "during", "after"):
        (work / name).write_text(f"{name}\n")
    with native.start("python3", "-Ic", SERVER, host_port) as server:

        def serve(name: str) -> None:
            server.send(f"{name}\n")
            server.read_until(f"{name}\n")

        server.read_until("ready\n")
        serve("before")
        with recorder.start("--pid", server.pid) as recording:
            read_messages_until(recording, "Ctrl-C\n")
            serve("during")
            recording.process.send_signal(signal.SIGINT)
            assert recording.finish().status == 0
        serve("after")
        policy = recorder.policy()
        assert "command" not in policy
        assert policy["workdir"] == str(work)
        assert policy["network"]["publish"] == [f"127.0.0.1:{host_port}:{host_port}"]
        assert set(recorder.mounts(work)) == {"held", "during"}

        recorder.run("--pid", server.pid, "--duration", 0.1)
        assert recorder.mounts(work) == {"held": "ro"}
        assert server.finish().status == 0


@with_each_tracer
def test_auto_picks_bcc_only_for_root_and_stdout_holds_only_the_policy(cli: Runner, tracer: str) -> None:
    result = cli.run("profile", "record", "--", "echo", "from: the workload")
    assert YAML(typ="safe").load(result.output).keys() >= {"version", "extends", "command", "workdir", "syscalls"}
    assert "\nfrom: the workload\n" not in result.stdout
    assert f"recording with {tracer};" in result.stderr
    assert "\nfrom: the workload\n" in result.stderr


def test_ctrl_c_on_a_terminal_reaches_the_workload_once_and_progress_is_live(recorder: Recorder) -> None:
    script = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready")
signal.sigwait([signal.SIGINT])
print("twice" if signal.sigtimedwait([signal.SIGINT], 0.3) else "once", "and done")
"""
    controller, terminal = os.openpty()
    take_terminal = (
        "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY); os.execv(sys.argv[1], sys.argv[1:])"
    )
    runner = Runner(recorder.cli.identity, recorder.cli.directory, recorder.cli.environment)
    command = ("python3", "-Ic", take_terminal, *recorder.record.prefix, "--", "python3", "-Ic", script)
    try:
        with runner.start(*command, stdin=terminal, stdout=terminal, stderr=terminal) as recording:
            read_until(controller, "ready")
            read_until(controller, "0 endpoints\r")
            os.write(controller, b"\x03")
            assert read_until(controller, " and done").endswith("once and done")
            assert recording.finish().status == 0
    finally:
        os.close(controller)
        os.close(terminal)
    assert recorder.policy()["command"][0] == "python3"


def test_a_second_interrupt_kills_a_stubborn_workload_and_keeps_the_recording(recorder: Recorder) -> None:
    with recorder.start("--", "sh", "-c", "trap '' INT; echo $$; exec sleep 60") as recording:
        workload = int(recording.read_until("\n"))

        def has_given_up() -> bool:
            recording.process.send_signal(signal.SIGINT)
            return recording.process.poll() is not None

        wait_until(has_given_up, "the recorder ends")
        assert recording.finish().status == 0
    assert not Path(f"/proc/{workload}").exists()
    assert "execve" in recorder.policy()["syscalls"]["allow"]


def test_a_reload_reaches_the_main_process_alone_and_is_no_interrupt(recorder: Recorder) -> None:
    script = """sleep 60 & worker=$!
        for name in HUP USR1; do trap "echo $name" $name; done; trap 'echo stopped; exit' TERM
        echo ready; while :; do wait $worker; [ $? != 129 ] || kill -0 $worker || exit; done"""
    with recorder.start("--", "sh", "-c", script) as recording:
        recording.read_until("ready\n")
        for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGHUP):
            recording.process.send_signal(number)
            recording.read_until(f"{number.name.removeprefix('SIG')}\n")
        recording.process.send_signal(signal.SIGTERM)
        result = recording.finish()
    assert (result.output, "Hangup" in result.stderr) == ("stopped\n", False)


@pytest.mark.parametrize("tracer", ["bcc"])
def test_lost_events_are_reported(recorder: Recorder, programs: Programs, sources: Path) -> None:
    churn = programs.c(sources / "churn.c")
    with recorder.start("--", churn, "./" * 1900) as recording:
        recording.send("1\n")
        recording.read_until("done\n")
        recording.process.send_signal(signal.SIGSTOP)
        recording.send("3000\n")
        recording.read_until("done\n")
        recording.process.send_signal(signal.SIGCONT)
        result = recording.finish()
    assert result.status == 0
    assert "events were lost" in result.stderr
    assert "events were lost" in recorder.file.read_text()


@with_each_tracer
def test_memory_does_not_grow_with_the_length_of_a_recording(
    recorder: Recorder, programs: Programs, sources: Path, work: Path
) -> None:
    churn = programs.c(sources / "churn.c")
    with recorder.start("--", churn, work) as recording:

        def resident_kib_after(files: int) -> int:
            for _ in range(files // 1000):
                recording.send("1000\n")
                recording.read_until("done\n")
            # The recorder sleeps only when it has read everything.
            wait_until(lambda: status_field(recording.pid, "State") == "S", "the recorder catches up")
            return int(status_field(recording.pid, "RssAnon"))

        early = resident_kib_after(2000)
        # Keeping as little as each file's name would take over a megabyte.
        assert resident_kib_after(10000) - early < 768
        assert "lost" not in recording.finish().stderr
    assert recorder.mounts(work) == {".": "rw"}


def test_append_adds_to_an_earlier_recording(recorder: Recorder, work: Path) -> None:
    for name in ("first", "second"):
        (work / name).write_text(name)
        recorder.run("--append", "--syscalls", "exact", "--", "cat", name)
    assert recorder.mounts(work) == {"first": "ro", "second": "ro"}
    assert recorder.replay.run("--", "cat", "first", "second").output == "firstsecond"


def test_a_failed_command_and_a_call_that_no_policy_allows_are_pointed_out(recorder: Recorder) -> None:
    result = recorder.record.run("--", "sh", "-c", "unshare --user true; exit 3")
    assert result.status == 0
    assert "the command exited with status 3" in result.stderr
    assert "calls unshare, which is blocked under every policy" in result.stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "either a command"),
        (["--pid", "1", "--", "true"], 2, "either a command"),
        (["--pid", "1", "--unit", "a"], 2, "either a command"),
        (["--unit", "no-such-unit"], 1, 'there is no unit "no-such-unit"'),
        (["--unit", "postgresql@"], 1, "is a template"),
        (["-e", "UNSET", "--", "touch", "ran"], 1, 'the variable "UNSET" is not set'),
        (["--duration", "1", "--", "true"], 2, "needs --pid"),
        (["--append", "--", "true"], 2, "needs -o"),
        (["-o", "policy.yaml", "--", "no-such-program"], 1, 'cannot run "no-such-program"'),
        (["-o", "missing/policy.yaml", "--", "touch", "ran"], 1, "cannot write missing/policy.yaml"),
        (["--tracer", "bcc", "--", "touch", "ran"], 1, "needs root"),
        (["--pid", "99999999"], 1, "cannot record process 99999999"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing_behind(
    cli: Runner, work: Path, words: list[str], status: int, message: str
) -> None:
    result = cli.run("profile", "record", *words)
    assert result.status == status
    assert message in result.stderr
    assert list(work.iterdir()) == []
