"""`liteshield.Sandbox` and `AsyncSandbox`, used from the process that runs the tests."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import liteshield
from liteshield import AsyncSandbox, LiteShieldError, Sandbox
from tests.support.process_tree import process_tree
from tests.support.runner import TIMEOUT, wait_until

pytestmark = pytest.mark.commands

SERVE = ["python3", "-u", "-m", "http.server", "8000"]


@pytest.fixture(scope="module", params=["userspace", pytest.param("kvm", marks=(pytest.mark.kvm, pytest.mark.slow))])
def box(request):
    with Sandbox("base", engine=request.param, workdir="/tmp", env={"KEPT": "k", "GONE": "g"}) as made:
        yield made


def sh(box, script, **options):
    return box.run(["sh", "-c", script], **options)


def names_in(box):
    return box.run(["ps", "-eo", "comm="]).stdout.split()


def own_processes():
    return [each for each in process_tree(os.getpid())[1:] if each.name.startswith("liteshield") and each.is_alive()]


def test_a_command_has_its_own_streams_status_variables_and_folder(box):
    done = sh(box, 'cat; echo "$KEPT$GONE$NEW $PWD $PPID" >&2; exit 3', input=b"in", env={"NEW": "é", "GONE": None})
    assert (done.returncode, done.stdout, done.stderr) == (3, b"in", "ké /tmp 1\n".encode())
    assert box.run(["pwd"], cwd="../usr").stdout == b"/usr\n"
    assert sh(box, "kill -TERM $$").returncode == -signal.SIGTERM
    with pytest.raises(subprocess.CalledProcessError, match=r"No such file.*\n.*denied: openat"):
        box.run(["cat", "/root/absent"], check=True)


def test_a_command_inherits_nothing_of_another(box):
    other = box.spawn(["sleep", "100"])
    assert sh(box, "ls /proc/$$/fd; grep SigBlk /proc/self/status").stdout.split() == [
        b"0",
        b"1",
        b"2",
        b"SigBlk:",
        b"0" * 16,
    ]
    other.kill()
    assert other.communicate() == (b"", b"")


@pytest.mark.parametrize(
    ("words", "options", "code", "said"),
    [
        (["nothing-here"], {}, 127, b'cannot run "nothing-here"'),
        (["/etc/passwd"], {}, 126, b'cannot run "/etc/passwd"'),
        (["true"], {"cwd": "/absent"}, 126, b"cannot enter the directory /absent"),
    ],
)
def test_a_command_that_cannot_start_says_why(box, words, options, code, said):
    done = box.run(words, **options)
    assert done.returncode == code
    assert said in done.stderr
    assert said in box.spawn(words, **options).communicate()[1]


def test_bad_commands_are_refused_and_the_sandbox_goes_on(box):
    for words, options, cause in [
        ([], {}, "no command"),
        (["a\0b"], {}, "NUL"),
        (["echo", "x" * 200_000], {}, "KiB"),
        (["true"], {"env": {"A=B": "c"}}, "not the name"),
    ]:
        with pytest.raises(LiteShieldError, match=cause):
            box.run(words, **options)
    with pytest.raises(TypeError, match="list of words"):
        box.run("ls -l")
    assert box.run(["echo", "x" * 100_000]).stdout == b"x" * 100_000 + b"\n"


def test_large_streams_arrive_whole_in_both_directions(box):
    data = os.urandom(5_000_000)
    done = sh(box, "tee /dev/stderr", input=data)
    assert (done.stdout, done.stderr) == (data, data)
    assert box.run(["head", "-c", "3"], input=data).stdout == data[:3]


def test_endless_output_is_stopped_at_the_limit(box):
    with pytest.raises(LiteShieldError, match="output passed 1,000,000 bytes"):
        box.run(["yes"], output_limit=1_000_000)
    assert b"yes" not in names_in(box)


def test_a_daemon_outlives_its_command_and_serves_the_next(box):
    assert sh(box, "setsid python3 -u -m http.server 8001 &").returncode == 0
    wait_until(lambda: box.run(["curl", "-sf", "localhost:8001"]).returncode == 0, "it serves")
    assert b"python3" in names_in(box)
    sh(box, "kill -9 -1")
    wait_until(lambda: b"python3" not in names_in(box), "it has gone")


def test_a_timeout_kills_the_command_and_all_that_it_started_and_nothing_else(box):
    other = box.spawn(["cat"])
    with pytest.raises(subprocess.TimeoutExpired) as expired:
        sh(box, "(setsid sleep 100 &); echo begun; while :; do sleep 100 & wait; done", timeout=1)
    assert expired.value.output == b"begun\n"
    assert b"sleep" not in names_in(box)
    assert other.communicate(b"alive") == (b"alive", b"")


def test_a_spawned_command_streams_and_takes_signals(box):
    with box.spawn(
        ["sh", "-c", "trap 'echo bye; exit 5' TERM; read line; echo got $line; while :; do sleep 0.01; done"]
    ) as process:
        process.stdin.write(b"one\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"got one\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.05)
        assert process.poll() is None
        process.terminate()
        assert (process.stdout.read(), process.wait()) == (b"bye\n", 5)


def test_a_reader_that_leaves_breaks_the_pipe_and_one_that_waits_holds_nobody_up(box):
    stuck, left = box.spawn(["yes"]), box.spawn(["yes"])
    left.stdout.close()
    assert left.wait(TIMEOUT) == -signal.SIGPIPE
    assert box.run(["echo", "free"]).stdout == b"free\n"
    stuck.kill()
    assert stuck.wait(TIMEOUT) == -signal.SIGKILL
    assert set(stuck.communicate()[0].split()) <= {b"y"}


def test_streams_can_be_files(box, tmp_path):
    (tmp_path / "in").write_text("first\nsecond\n")
    with open(tmp_path / "in", "rb", 0) as source, open(tmp_path / "out", "wb") as sink:
        script = "read line; echo $line; echo error >&2"
        assert box.spawn(["sh", "-c", script], stdin=source, stdout=sink, stderr=subprocess.STDOUT).wait() == 0
        assert source.read() == b"second\n"
    assert (tmp_path / "out").read_text() == "first\nerror\n"


def test_output_that_cannot_be_written_is_an_error(box):
    with open("/dev/full", "wb") as full, pytest.raises(OSError, match="No space"):
        box.spawn(["echo", "lost"], stdout=full).wait()
    assert b"cannot run" in box.spawn(["absent"], stderr=subprocess.STDOUT).communicate()[0]


def test_commands_that_share_a_pipe_hold_nobody_up(box):
    reader, writer = os.pipe()
    with open(reader, "rb") as source, open(writer, "wb", 0) as sink:
        script = ["sh", "-c", "echo; exec cat"]
        sharers = [box.spawn(script, stdin=source) for _ in range(4)]
        for _ in range(20):
            sink.write(b"x")
            assert box.run(["true"]).returncode == 0
    assert b"".join(each.communicate()[0].strip() for each in sharers) == b"x" * 20


def test_a_terminal_has_a_size_and_job_control(box):
    process = box.spawn(["sh", "-c", "stty size; read line; stty size; exec sleep 100"], terminal=(30, 100))
    assert process.stdout.readline() == b"30 100\r\n"
    process.resize(40, 120)
    os.write(process.stdin.fileno(), b"typed\n")
    assert [process.stdout.readline() for _ in range(2)] == [b"typed\r\n", b"40 120\r\n"]
    process.communicate(b"\x03")
    assert process.returncode == -signal.SIGINT
    assert {box.run(["tty", "-s"], terminal=True).returncode for _ in range(20)} == {0}


def test_each_command_gets_its_own_denials_every_time(box):
    for _ in range(3):
        done = sh(box, "touch /usr/new; curl -s 192.0.2.1; unshare -U true")
        assert {(each.kind, each.target) for each in done.denials} == {
            ("create", "/usr/new"),
            ("connect", "192.0.2.1:80"),
            ("syscall", "unshare"),
        }
        assert b"liteshield" not in done.stderr
    assert all("hint: " in each.message for each in done.denials if each.kind != "syscall")
    assert set(done.denials[0][:2]) <= {word for each in box.denials for word in each}
    assert box.run(["true"]).denials == []


def test_files_are_read_and_written_as_a_program_would(box):
    data = os.urandom(1_000_000)
    box.write_file("deep/er/file", data)
    box.write_file("/tmp/script", "#!/bin/sh\ncmp link deep/er/file\n", mode=0o755)
    box.run(["ln", "-s", "deep/er/file", "link"], check=True)
    assert box.read_file("link") == data
    assert box.run(["./script"]).returncode == 0
    assert b"Name:" in box.read_file("/proc/self/status")
    for action, error in [
        (lambda: box.read_file("/tmp/absent"), FileNotFoundError),
        (lambda: box.read_file("/tmp/deep"), IsADirectoryError),
        (lambda: box.write_file("/tmp/deep", b""), IsADirectoryError),
        (lambda: box.write_file("/usr/new", data), OSError),
        (lambda: box.read_file("link", limit=1000), LiteShieldError),
        (lambda: box.read_file("script", limit=10), LiteShieldError),
    ]:
        with pytest.raises(error):
            action()
    with pytest.raises(OSError, match="Read-only"):
        box.write_file("/usr/new/file", b"")


def test_threads_share_a_sandbox(box):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda number: box.run(["cat"], input=b"%d" % number).stdout, range(100))
        assert list(answers) == [b"%d" % number for number in range(100)]


def test_changes_ports_and_secrets(tmp_path, monkeypatch):
    (tmp_path / "source").mkdir()
    (tmp_path / "p.yaml").write_text("version: 1\nsecrets: {word: {from_env: WORD, env: INSIDE}}\n")
    monkeypatch.setenv("WORD", "swordfish")
    monkeypatch.chdir(tmp_path)
    with Sandbox(
        ["base", Path("p.yaml")], mounts=["source:/work:overlay"], workdir="/work", changes="out", publish=["0:8000"]
    ) as box:
        sh(box, "echo $INSIDE >made", check=True)
        assert box.spawn(SERVE, stderr=subprocess.DEVNULL).stdout.readline().startswith(b"Serving")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert opener.open(f"http://127.0.0.1:{box.ports[8000]}/made").read() == b"swordfish\n"
        assert [entry.path for entry in box.changes.list()] == ["/work/made"]
    box.changes.apply()
    assert (tmp_path / "source/made").read_text() == "swordfish\n"


def test_an_edited_policy_is_not_taken_from_memory(tmp_path):
    for name in ("first", "second"):
        (tmp_path / "p.yaml").write_text(f"version: 1\nextends: [base]\nhostname: {name}\n")
        with Sandbox(tmp_path / "p.yaml") as box:
            assert box.run(["hostname"]).stdout.decode() == f"{name}\n"


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        ("version: 1", {"mounts": ["/absent:/a"]}, "/absent"),
        ("version: 1", {"command": ["nothing-here"]}, "could not start: cannot run"),
        ("version: 1", {"engine": "host"}, "host engine"),
        ("version: 1\nsyscalls: {block: [execve]}", {}, "refuses execve"),
    ],
)
def test_a_sandbox_that_cannot_work_is_refused_with_the_cause(tmp_path, policy, options, cause):
    (tmp_path / "p.yaml").write_text(policy)
    with pytest.raises(LiteShieldError, match=cause):
        Sandbox(["base", tmp_path / "p.yaml"], **options)


def test_the_end_of_a_sandbox_is_told_to_its_commands():
    with Sandbox(timeout="500ms") as box:
        with pytest.raises(LiteShieldError, match="timed out"):
            box.run(["sleep", "100"])
        assert box.returncode == 124
        with pytest.raises(LiteShieldError, match="has ended"):
            box.run(["true"])


def test_a_forgotten_sandbox_ends():
    before = set(own_processes())
    box = Sandbox()
    made = set(own_processes()) - before
    del box
    gc.collect()
    wait_until(lambda: made and not any(each.is_alive() for each in made), "it has ended")


def test_a_sandbox_ends_with_a_killed_program_although_a_fork_lives_on():
    program = """if True:
        import liteshield, os, sys
        box = liteshield.Sandbox()
        box.spawn(["sleep", "100"])
        os.fork() and print(flush=True)
        sys.stdin.read()"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        made = [each for each in process_tree(process.pid) if not each.name.startswith("python")]
        assert "liteshield-core" in [each.name for each in made]
        process.kill()
        wait_until(lambda: not any(each.is_alive() for each in made), "nothing is left")


def test_the_same_under_asyncio():
    async def use():
        async with AsyncSandbox() as box:
            await box.write_file("/tmp/a", "text")
            process = await box.spawn(["sh", "-c", "read line; cat /tmp/a; echo $line; cat >&2"])
            process.stdin.write(b"!\n")
            assert await process.stdout.readline() == b"text!\n"
            assert await process.communicate(b"rest") == (b"", b"rest")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(box.run(["sleep", "100"]), 0.2)
            while b"sleep" in (await box.run(["ps", "-e"])).stdout:
                await asyncio.sleep(0.01)
            return await asyncio.gather(*(box.run(["expr", "1", "+", str(number)]) for number in range(20)))

    results = asyncio.run(asyncio.wait_for(use(), TIMEOUT))
    assert [int(each.stdout) for each in results] == list(range(1, 21))


def holdings():
    gc.collect()
    return {each.pid: len(os.listdir(f"/proc/{each.pid}/fd")) for each in process_tree(os.getpid())}


def shared_kilobytes():
    core = next(each for each in own_processes() if each.name == "liteshield-keep")
    return os.stat(f"/proc/{core.pid}/fd/3").st_blocks // 2


@pytest.mark.skipif(os.geteuid() != 0, reason="the tests were not started by root")
@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_commands_leak_nothing(count):
    async def use():
        async with liteshield.AsyncSandbox() as box:
            marks = []
            for commands in (100, count):
                for number in range(commands):
                    await box.run(["echo", "x"], terminal=number % 10 == 0)
                inside = (await box.run(["ps", "-eo", "comm="])).stdout
                marks.append((holdings(), inside, shared_kilobytes(), len(gc.get_objects())))
            return marks

    before, after = asyncio.run(use())
    assert after[0].keys() == before[0].keys()
    # fs closes a file that was only read with its next request.
    assert all(after[0][pid] <= held + 2 for pid, held in before[0].items())
    assert after[1] == before[1]
    assert after[2] <= before[2] + 256
    assert after[3] <= before[3] + 200


@pytest.mark.parametrize("count", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_many_sandboxes_run_from_one_process_and_stay_apart(count):
    before = set(own_processes())
    boxes = [Sandbox() for _ in range(count)]
    for number, box in enumerate(boxes):
        box.write_file("/tmp/mine", str(number))
    assert [int(box.run(["cat", "/tmp/mine"]).stdout) for box in boxes] == list(range(count))
    for box in boxes:
        box.close()
    assert set(own_processes()) <= before
