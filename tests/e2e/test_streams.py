"""The workload's standard streams are the caller's, whatever they are connected to."""

import shlex
import signal
from collections.abc import Callable
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.runner import TIMEOUT, Comparison, Result, Runner
from tests.support.terminal import COLUMNS, ROWS, on_terminal

pytestmark = [as_both_users, pytest.mark.also_under("kvm")]


@pytest.fixture
def from_shell(native: Runner, sandbox: Sandbox) -> Callable[[str], str]:
    """Runs a native script in which `run` starts a command natively, then again with `run` sandboxing it."""

    def compare(script: str) -> str:
        launcher = shlex.join(map(str, sandbox().prefix))
        expected = native.shell(f'run() {{ "$@"; }}; {script}')
        assert native.shell(f'run() {{ {launcher} "$@"; }}; {script}') == expected
        return expected.output

    return compare


def test_megabytes_pass_from_a_pipe_to_a_pipe(same_as_native: Comparison) -> None:
    text = "".join(f"{number}\n" for number in range(500000))
    assert same_as_native("cat", text=text).output == text


def test_output_and_errors_stay_apart(same_as_native: Comparison) -> None:
    assert same_as_native("sh", "-c", "echo out; echo err >&2") == Result(0, "out\n", "err\n")


def test_output_and_errors_keep_their_order_on_one_pipe(from_shell: Callable[[str], str]) -> None:
    assert from_shell("run sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1") == "1\n2\n3\n"


def test_a_dialogue_needs_no_end_of_input(sandbox: Sandbox) -> None:
    with sandbox().start("cat") as cat:
        for line in ("first\n", "second\n"):
            cat.send(line)
            assert cat.read_until("\n") == line
        assert cat.finish() == Result(0, "", "")


def test_input_that_the_workload_leaves_stays_in_the_pipe(from_shell: Callable[[str], str]) -> None:
    assert from_shell("seq 3 | { run sh -c 'read line; echo took $line'; cat; }") == "took 1\n2\n3\n"


def test_input_from_a_file_shares_its_offset_with_the_caller(from_shell: Callable[[str], str]) -> None:
    assert from_shell("seq 3 >in; { run head -n 1; echo then; cat; } <in") == "1\nthen\n2\n3\n"


def test_input_from_a_file_has_a_size_and_can_seek(from_shell: Callable[[str], str]) -> None:
    assert from_shell("seq 3 >in; run stat -c '%F %s' - <in; run tac <in") == "regular file 6\n3\n2\n1\n"


def test_closed_input_stays_closed(from_shell: Callable[[str], str]) -> None:
    assert "Bad file descriptor" in from_shell("run cat <&- 2>&1; echo $?")


def test_closed_output_stays_closed(from_shell: Callable[[str], str]) -> None:
    assert from_shell("run /bin/echo lost >&- 2>/dev/null; echo $?") == "1\n"


def test_output_to_a_file_shares_its_offset_with_the_caller(from_shell: Callable[[str], str]) -> None:
    script = "{ echo before; run /bin/echo inside; echo after; } >out; run /bin/echo appended >>out; cat out"
    assert from_shell(script) == "before\ninside\nafter\nappended\n"


def test_a_reader_that_leaves_ends_the_workload_with_sigpipe(from_shell: Callable[[str], str]) -> None:
    assert from_shell("{ run yes; echo $? >status; } | head -n 1; cat status") == f"y\n{128 + signal.SIGPIPE}\n"


def test_the_callers_other_descriptors_stay_outside(sandbox: Sandbox, work: Path) -> None:
    with (work / "private").open("w") as file:
        result = sandbox().run("bash", "-c", f"echo leaked >&{file.fileno()}", pass_fds=[file.fileno()])
    assert "Bad file descriptor" in result.stderr
    assert (work / "private").read_text() == ""


def test_a_terminal_has_its_size_modes_and_end_of_input(native: Runner, sandbox: Sandbox) -> None:
    script = "test -t 0 && stty size; stty -echo; echo ready; tr a-z A-Z"
    for runner in (native, sandbox()):
        with on_terminal(runner, "sh", "-c", script) as terminal:
            assert terminal.read_until("ready\r\n") == f"{ROWS} {COLUMNS}\r\nready\r\n"
            terminal.type("typed\n\x04")
            assert terminal.read_until("\n") == "TYPED\r\n"
            assert terminal.job.finish().status == 0


def test_edge_triggered_epoll_sees_each_arrival_on_standard_input(sandbox: Sandbox) -> None:
    script = (
        "import os, select\n"
        "watcher = select.epoll(); watcher.register(0, select.EPOLLIN | select.EPOLLET)\n"
        "for _ in range(2): watcher.poll(); print(os.read(0, 100).decode(), flush=True)"
    )
    with sandbox().start("python3", "-c", script) as running:
        for word in ("first", "second"):
            running.send(word)
            assert running.read_until("\n") == f"{word}\n"


def test_a_standard_stream_that_is_a_file_can_be_synced(sandbox: Sandbox, work: Path) -> None:
    with (work / "out").open("w") as out:
        assert sandbox().run("dd", "conv=fsync", "status=none", text="kept", stdout=out).output == ""
    assert (work / "out").read_text() == "kept"


@pytest.mark.parametrize("company", ["", "os.dup(source)"], ids=["alone", "shared"])
def test_a_splice_that_must_not_wait_fails_when_the_output_is_full(sandbox: Sandbox, company: str) -> None:
    script = f"""if 1:
        import os
        source, writer = os.pipe()
        {company}
        try:
            while True:
                os.write(writer, bytes(4096))
                os.splice(source, 1, 4096, flags=os.SPLICE_F_NONBLOCK)
        except BlockingIOError:
            os._exit(len(os.read(source, 8192)) != 4096)
    """
    with sandbox().start("python3", "-c", script) as running:
        assert running.process.wait(TIMEOUT) == 0
        assert set(running.finish().stdout) == {"\0"}
