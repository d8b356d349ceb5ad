"""Closing and reopening a standard stream, and splicing it, work as on Linux."""

import json
import os
import shlex
import socket
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.dialogues import DIALOGUES, Dialogue, pipe_for_anyone, read_to_end
from tests.support.runner import Runner

pytestmark = [pytest.mark.also_under("host-proxy", "kvm"), pytest.mark.always_under("host-proxy", "kvm")]

Compare = Callable[[str], str]


@pytest.fixture
def from_shell(native: Runner, sandbox: Sandbox) -> Compare:
    """Runs a native script in which `run` starts a command natively, then again with `run` sandboxing it."""

    def compare(script: str) -> str:
        launcher = shlex.join(map(str, sandbox().prefix))
        expected = native.shell(f'run() {{ "$@"; }}; {script}')
        assert native.shell(f'run() {{ {launcher} "$@"; }}; {script}') == expected
        return expected.output

    return compare


@pytest.fixture
def outside(native: Runner, tmp_path: Path) -> Path:
    """Holds two files of the sandbox's user that no mount shows."""
    for name in ("in", "out"):
        (tmp_path / name).write_text("private")
        os.chown(tmp_path / name, native.identity.uid, native.identity.gid)
    return tmp_path


@pytest.mark.parametrize("dialogue", DIALOGUES)
def test_the_other_side_sees_a_stream_close(native: Runner, sandbox: Sandbox, dialogue: Dialogue) -> None:
    for runner in (native, sandbox()):
        dialogue(lambda script, runner=runner, **options: runner.start("sh", "-c", script, **options))


@pytest.mark.parametrize("dialogue", DIALOGUES)
def test_no_helper_of_a_run_keeps_a_stream(cli: Runner, work: Path, dialogue: Dialogue) -> None:
    (work / "source").mkdir()
    overlay = {"path": "/w", "type": "overlay", "source": "source", "size": "1Mi"}
    (work / "policy.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], "filesystem": [overlay]}))
    command = cli.with_prefix("run", "-p", "policy.yaml", "--changes", "kept", "--audit", "--events", "events", "--")
    dialogue(lambda script, **options: command.start("sh", "-c", script, **options))


@pytest.mark.parametrize(
    "closing",
    [
        "threading.Thread(target=time.sleep, args=(100,), daemon=True).start(); os.close(1)",
        "child = subprocess.Popen(['sleep', '100']); os.close(1); child.kill()",
        "child = subprocess.Popen(['sleep', '0.1']); os.close(1)",
        "child = subprocess.Popen(['sleep', '100'], stdout=subprocess.DEVNULL); os.close(1)",
        "threading.Thread(target=time.sleep, args=(100,), daemon=True).start()\n"
        "child = subprocess.Popen(['sleep', '100'], stdout=subprocess.DEVNULL); os.close(1)",
        "os.set_inheritable(1, False); os.execvp('sleep', ['sleep', '100'])",
    ],
    ids=["threads", "killed holder", "holder that ends", "child", "child of threads", "exec"],
)
def test_output_ends_with_its_last_descriptor(sandbox: Sandbox, closing: str) -> None:
    script = f"import os, subprocess, threading, time\nos.write(1, b'all')\n{closing}\ntime.sleep(100)"
    with sandbox().start("python3", "-c", script) as running:
        assert read_to_end(running.process.stdout) == b"all"
        assert running.process.poll() is None


def test_output_stays_open_while_another_process_has_it(from_shell: Compare) -> None:
    assert from_shell("run sh -c '(sleep 0.2; echo late) & exec >&-; wait' | cat") == "late\n"


def test_a_process_that_has_closed_a_stream_can_be_given_it_again(from_shell: Compare) -> None:
    script = """if 1:
        import os, socket
        ours, theirs = socket.socketpair()
        socket.send_fds(ours, [b"x"], [0, 1])
        os.close(0), os.close(1)
        source, target = socket.recv_fds(theirs, 1, 2)[1]
        os.write(target, os.read(source, 100))
    """
    assert from_shell(f"echo through | run python3 -c {shlex.quote(script)} | cat") == "through\n"
    assert from_shell("run sh -c '(exec >&-; echo again >/proc/$$/fd/1); :' | cat") == "again\n"


def test_a_socket_as_output_ends_too(sandbox: Sandbox) -> None:
    ours, theirs = socket.socketpair()
    with ours, sandbox().start("sh", "-c", "echo all; exec >&-; read answer", stdout=theirs) as running:
        theirs.close()
        assert read_to_end(ours) == b"all\n"
        assert running.finish("yes\n").status == 0


def test_messages_go_on_while_the_caller_holds_standard_error_too(sandbox: Sandbox) -> None:
    errors, held = pipe_for_anyone()
    with errors:
        with held:
            sandbox().shell("exec 2>&-; sleep 0.8; sleep 100 & :", stderr=held)
        assert b"killed 1 process" in errors.read()


def test_the_report_counts_messages_that_came_after_standard_error_was_closed(cli: Runner, work: Path) -> None:
    reader, writer = pipe_for_anyone()
    script = "exec 2>&-; read answer; sleep 100 & :"
    with reader, cli.start("run", "--report", "report", "--", "sh", "-c", script, stderr=writer) as running:
        writer.close()
        assert read_to_end(reader) == b""
        assert running.finish("yes\n").status == 0
    report = json.loads((work / "report").read_text())
    assert (report["late_messages"], report["killed"]["count"]) == (1, 1)


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_a_reopened_file_is_emptied_and_has_its_own_offset(from_shell: Compare, path: str) -> None:
    script = f"run sh -c 'echo first; echo 2 >{path}; echo 3 >>{path}; echo 4' >out; od -c out"
    assert r"2  \n   3  \n  \0  \0   4  \n" in from_shell(script)


def test_reopened_input_starts_over_and_leaves_the_callers_offset(from_shell: Compare) -> None:
    script = "seq 3 >in; { read line; run sh -c 'cat /dev/stdin; cat /dev/stdin </dev/stdin'; cat; } <in"
    assert from_shell(script) == "1\n2\n3\n1\n2\n3\n2\n3\n"


def test_a_reopened_file_can_be_sought_cut_synced_and_mapped(from_shell: Compare) -> None:
    script = """if 1:
        import mmap, os, sys
        file = os.open("/dev/stdout", os.O_RDWR)
        os.write(file, b"0123456789"), os.lseek(file, 2, 0), os.write(file, b"ab")
        os.ftruncate(file, 6), os.fsync(file)
        print(mmap.mmap(file, 0)[:], os.fstat(file).st_size, os.lseek(1, 0, 1), file=sys.stderr)
    """
    assert from_shell(f"run python3 -c {shlex.quote(script)} 2>&1 1<>out; cat out") == "b'01ab45' 6 0\n01ab45"


@pytest.mark.not_under("host-proxy")
def test_a_policy_with_nothing_writable_can_reopen_its_output(sandbox: Sandbox, work: Path, outside: Path) -> None:
    closed = [{"path": path, "type": "hidden"} for path in ("/tmp", "/var/tmp", "/dev/shm")]
    with (outside / "out").open("w") as out:
        script = "echo first; echo 2 >/dev/stdout; echo 3 >>/dev/stdout"
        assert sandbox(*closed, without=str(work), workdir="/").shell(script, stdout=out).status == 0
    assert (outside / "out").read_text() == "2\n3\n"


def test_a_reopened_pipe_has_its_own_flags(from_shell: Compare) -> None:
    script = """if 1:
        import os
        try:
            os.read(os.open("/dev/stdin", os.O_RDONLY | os.O_NONBLOCK), 1)
        except BlockingIOError:
            print("nothing yet", os.get_blocking(0))
    """
    command = f"rm -f fifo; mkfifo fifo; run python3 -c {shlex.quote(script)} <>fifo"
    assert from_shell(command) == "nothing yet True\n"


@pytest.mark.parametrize(
    "attempt",
    [
        "echo new >/dev/stdin",
        "exec </dev/stdin; echo new >/dev/stdin",
        "python3 -c 'import os; os.open(\"/dev/stdin\", os.O_RDONLY | os.O_TRUNC)'",
        "cat /dev/stdout >&2",
        "exec >>/dev/stdout; cat /dev/stdout >&2",
        "exec </dev/stdin; ln -L /dev/stdin linked",
    ],
)
def test_reopening_gives_no_further_rights(sandbox: Sandbox, outside: Path, attempt: str) -> None:
    with (outside / "in").open() as source, open(os.open(outside / "out", os.O_WRONLY), "w") as target:
        result = sandbox().shell(attempt, stdin=source, stdout=target)
    assert result.status != 0
    assert "private" not in result.stderr
    assert (outside / "in").read_text() == "private"


@pytest.mark.not_under("host-proxy")
def test_a_reopened_stream_keeps_its_mode_and_a_log_its_beginning(sandbox: Sandbox, outside: Path) -> None:
    log = outside / "out"
    log.write_text("earlier\n")
    mode = log.stat().st_mode
    with log.open() as source, log.open("a") as target:
        result = sandbox().shell(
            "echo later >/dev/stdout; chmod 777 /dev/stdin </dev/stdin", stdin=source, stdout=target
        )
    assert "Operation not permitted" in result.stderr
    assert (log.read_text(), log.stat().st_mode) == ("earlier\nlater\n", mode)


@pytest.mark.not_under("host-proxy")
def test_the_mode_of_the_callers_pipe_changes_only_inside(sandbox: Sandbox, native: Runner) -> None:
    reader, writer = os.pipe()
    with open(reader) as output, open(writer, "w") as target:
        os.fchown(writer, native.identity.uid, native.identity.gid)
        script = "chown $(id -u) /dev/stdout; chmod 622 /dev/stdout; stat -Lc %a /dev/stdout"
        assert sandbox().run("sh", "-ec", script, stdout=target).status == 0
        assert (output.readline(), os.fstat(writer).st_mode & 0o777) == ("622\n", 0o600)


@pytest.mark.parametrize(
    "loop",
    [
        "while os.splice(0, 1, 1 << 20): pass",
        "reader, writer = os.pipe(); fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)\n"
        "while count := os.splice(0, writer, 1 << 20): os.splice(reader, 1, count)",
        "file = os.open('copy', os.O_RDWR | os.O_CREAT | os.O_TRUNC)\n"
        "while os.splice(0, file, 1 << 20): pass\n"
        "os.lseek(file, 0, 0)\n"
        "while os.splice(file, 1, 1 << 20): pass",
        "reader, writer = os.pipe()\n"
        "while (count := ctypes.CDLL(None).tee(0, writer, 5000, 0)) > 0:\n"
        "    assert os.read(reader, count) == (data := os.read(0, count)); os.write(1, data)",
    ],
    ids=["between streams", "through a small pipe", "through a file", "tee"],
)
def test_splice_moves_every_byte_of_a_stream_in_order(from_shell: Compare, loop: str) -> None:
    script = shlex.quote(f"import ctypes, fcntl, os\n{loop}")
    assert from_shell(f"seq 100000 >in; cat in | run python3 -c {script} | cmp - in && echo same") == "same\n"


def test_splice_takes_no_more_than_it_asks_for_and_nothing_if_it_fails(from_shell: Compare) -> None:
    script = """if 1:
        import fcntl, os
        reader, writer = os.pipe()
        os.close(reader)
        try:
            os.splice(0, writer, 2)
        except BrokenPipeError:
            os.splice(0, 1, 2)
        print(fcntl.fcntl(0, fcntl.F_GETPIPE_SZ))
    """
    assert from_shell(f"seq 3 | {{ run python3 -c {shlex.quote(script)}; cat; }}") == "1\n65536\n2\n3\n"
