"""The real GDB, attached to a program in the kvm engine."""

import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import pytest

from tests.support.identity import needs_root
from tests.support.kvm import with_kvm
from tests.support.programs import Programs
from tests.support.runner import TIMEOUT, Runner, Running
from tests.support.uprobes import needs_uprobes, probe

pytestmark = pytest.mark.kvm

Start = Callable[..., AbstractContextManager[Running]]


@pytest.fixture
def program(programs: Programs, sources: Path) -> Path:
    """Built from a copy, because the user who runs GDB may have no way into the checkout to show its lines."""
    return programs.c(programs.copy(sources / "debugged.c"))


@pytest.fixture
def start(cli: Runner, program: Path) -> Start:
    @contextmanager
    def started(*arguments: str) -> Iterator[Running]:
        flags = ("--engine", "kvm", "--gdb", "gdb.sock", "-v", f"{program}:{program}")
        with with_kvm(cli).start("run", *flags, "--", program, *arguments) as running:
            assert running.process.stderr
            assert b"target remote gdb.sock" in running.process.stderr.readline()
            yield running

    return started


def gdb(program: Path, *commands: str) -> list[str | Path]:
    script = ("set sysroot /", "target remote gdb.sock", *commands)
    return ["gdb", "-batch", "-nx", program, *(word for command in script for word in ("-ex", command))]


def assert_in_order(text: str, *parts: str) -> None:
    rest = text
    for part in parts:
        _, found, rest = rest.partition(part)
        assert found, f"{part!r} is missing from:\n{text}"


def test_break_read_step_change_and_run_to_the_end(start: Start, native: Runner, program: Path, work: Path) -> None:
    commands = ("break add", "continue", "print total", "next", "print doubled", "set var doubled = 7", "backtrace")
    more = ("delete", "print add(0)", "catch syscall write", "continue", "backtrace 1", "continue", "print $rax")
    with start() as running:
        assert (work / "gdb.sock").stat().st_mode & 0o777 == 0o600
        seen = native.run(*gdb(program, *commands, *more, "info sharedlibrary", "continue")).stdout
        result = running.finish()
    assert_in_order(seen, "Breakpoint 1, add (amount=amount@entry=1)", "$1 = 40", "$2 = 2", " in main ", "$3 = 40")
    assert_in_order(seen, "(call to syscall write)", "write", "(returned from syscall write)", "$4 = 9", "libc.so.6")
    assert "exited with code 03" in seen
    assert (result.status, result.stdout, list(work.iterdir())) == (3, "total 47\n", [])


@needs_root
@needs_uprobes
def test_a_breakpoint_on_a_uprobe_stops_the_program_once(start: Start, native: Runner, program: Path) -> None:
    with probe(program, "add"), probe(program, "main"), start() as running:
        seen = native.run(*gdb(program, "break *add", "continue", "stepi", "delete", "continue")).stdout
        result = running.finish()
    assert_in_order(seen, "Breakpoint 1, add", "exited with code 03")
    assert "SIGTRAP" not in seen
    assert result.stdout == native.run(program).stdout


def test_threads_are_listed_and_stopped_together(start: Start, native: Runner, program: Path) -> None:
    commands = ("break add", "continue", "thread 1", "backtrace", "thread 2", "finish", "continue", "detach")
    with start("threads") as running:
        seen = native.run(*gdb(program, *commands)).stdout
        result = running.finish()
    assert_in_order(
        seen,
        "Thread 2 hit Breakpoint 1, add (amount=amount@entry=5)",
        " in main ",
        "= 50",
        "add (amount=amount@entry=1)",
        "detached",
    )
    assert (result.status, result.stdout) == (3, "total 52\n")


def test_ctrl_c_stops_a_waiting_program_and_its_call_goes_on(start: Start, native: Runner, program: Path) -> None:
    with start("wait") as running, native.start(*gdb(program, "continue", "backtrace", "continue")) as debugger:
        running.read_until("waiting\n")
        debugger.process.send_signal(signal.SIGINT)
        assert "received signal SIGINT" in debugger.read_until("main (argc")
        assert running.finish("x").stdout == "got x\ntotal 42\n"
        assert "exited with code 03" in debugger.finish().stdout


def test_a_fault_stops_the_program_and_then_ends_it(start: Start, native: Runner, program: Path) -> None:
    with start("crash") as running:
        seen = native.run(*gdb(program, "continue", "continue")).stdout
        assert running.finish().status == 128 + signal.SIGSEGV
    assert_in_order(seen, "received signal SIGSEGV", "*nowhere = 1;", "terminated with signal SIGSEGV")


@pytest.mark.parametrize("commands", [(), ("print add(1)",)])
def test_abort_stops_the_program_and_then_ends_it(
    commands: tuple[str, ...], start: Start, native: Runner, program: Path
) -> None:
    with start("abort") as running:
        seen = native.run(*gdb(program, "continue", "backtrace", *commands, "continue")).stdout
        assert running.finish().status == 128 + signal.SIGABRT
    assert_in_order(seen, "received signal SIGABRT", " in main ", "terminated with signal SIGABRT")


def test_a_child_meets_no_breakpoint_and_an_exec_is_followed(start: Start, native: Runner, program: Path) -> None:
    with start("children") as running:
        seen = native.run(*gdb(program, "break add", "continue")).stdout
        assert running.finish().output == "child 40\nreplaced\n"
    assert_in_order(seen, "is executing new program", "echo", "exited normally")


def test_bad_packets_are_refused_and_the_program_runs_once_the_client_leaves(start: Start, work: Path) -> None:
    def framed(text: str) -> bytes:
        return f"${text}#{sum(text.encode()) % 256:02x}".encode()

    exchanges = [
        (framed("?"), b"-"),  # The first has to be sent again.
        (b"$g#00", b"-"),
        (b"$" + b"x" * 0x4001, b"-"),
        (framed("nonsense"), b"+" + framed("")),
        *((framed(text), b"+" + framed("E01")) for text in ("m7fffffffe000,8", "m,", "M0,ffff:00", "G00", "Z0,0,1")),
        (framed("qXfer:auxv:read::ffffffffffffffff,10"), b"+" + framed("E01")),
    ]
    with start() as running:
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(TIMEOUT)
            client.connect(str(work / "gdb.sock"))
            with client.makefile("rb") as replies:
                for packet, reply in exchanges:
                    client.sendall(packet)
                    assert replies.read(len(reply)) == reply
        assert running.finish().stdout == "total 42\n"


def test_a_sandbox_is_not_taken_for_gdb(start: Start, cli: Runner, native: Runner, program: Path) -> None:
    script = "import socket; link = socket.socket(socket.AF_UNIX); link.connect('/gdb'); print(link.recv(1))"
    with start() as running:
        for engine in ("userspace", "host"):
            assert cli.run("run", "--engine", engine, "-v", "gdb.sock:/gdb", "python3", "-c", script).output == "b''\n"
        assert "exited with code 03" in native.run(*gdb(program, "continue")).stdout
        assert running.finish().stderr.count("a client of --gdb is refused") == 2


def test_gdb_needs_the_kvm_engine_and_a_new_name(cli: Runner, work: Path) -> None:
    (work / "taken").write_text("kept")
    assert "--gdb needs the kvm engine" in cli.run("run", "--gdb", "gdb.sock", "--", "true").stderr
    result = with_kvm(cli).run("run", "--engine", "kvm", "--gdb", "taken", "--", "true")
    assert (result.status, (work / "taken").read_text()) == (125, "kept")
    assert "cannot listen on taken: it exists" in result.stderr
