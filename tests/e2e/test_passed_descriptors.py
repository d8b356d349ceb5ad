"""`run --pass-fd` gives a workload further descriptors, which behave as they would without a sandbox."""

import os
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.kvm import with_kvm
from tests.support.namespaces import without_namespaces
from tests.support.programs import Programs
from tests.support.runner import Runner, read_until
from tests.support.slow import slow

PROGRAM = """
import fcntl, mmap, os, select, subprocess, sys, termios
file, log, inward, outward, both = map(int, sys.argv[1:])
print(len(os.listdir("/proc/self/fd")))
print(os.read(file, 3), os.lseek(file, 0, os.SEEK_CUR), os.fstat(file).st_size, open(f"/dev/fd/{file}").read())
print(mmap.mmap(file, 0, prot=mmap.PROT_READ)[:2], os.write(log, b"second\\n"), os.fsync(log))
pipes = [os.pipe() for _ in range(8)]
print([os.write(end, b"x") + len(os.read(start, 9)) for start, end in pipes], select.select([inward], [], [], 0)[0])
subprocess.run(["sh", "-c", f"echo from a child >/dev/fd/{outward}"], pass_fds=[outward])
os.close(outward)
select.select([inward], [], [])
print(fcntl.ioctl(inward, termios.FIONREAD, bytes(4))[0], os.read(inward, 99), os.read(inward, 99))
os.write(both, os.read(both, 99).upper())
try:
    os.write(file, b"x")
except OSError as error:
    print(error.strerror)
"""


def converse(runner: Runner, work: Path, flags: bool) -> list[object]:
    """The pipe that the program closes must end while it still runs."""
    (work / "file").write_text("0123456789")
    (work / "log").write_text("first\n")
    (inward, to_program), (from_program, outward), (ours, theirs) = os.pipe(), os.pipe(), socket.socketpair()
    os.fchmod(outward, 0o666)
    given = [os.open(work / "file", os.O_RDONLY), os.open(work / "log", os.O_WRONLY | os.O_APPEND), inward, outward]
    given.append(theirs.detach())
    words = [word for number in given for word in ("--pass-fd", number)] * flags
    with ours, runner.start(*words, "python3", "-c", PROGRAM, *given, pass_fds=given) as running:
        for number in given:
            os.close(number)
        heard = [read_until(from_program, "\n"), os.read(from_program, 1)]
        os.write(to_program, b"hello")
        os.close(to_program)
        os.close(from_program)
        ours.sendall(b"ping")
        return [*heard, running.finish(), ours.recv(99), (work / "log").read_text()]


@pytest.mark.parametrize(
    "engine",
    ["userspace", slow("no namespaces"), slow("kvm"), slow("host", marks=[pytest.mark.needs_namespaces])],
)
def test_files_pipes_and_sockets(cli: Runner, native: Runner, programs: Programs, work: Path, engine: str) -> None:
    expected = converse(native, work, flags=False)
    assert expected[3:] == [b"PING", "first\nsecond\n"]
    if engine == "no namespaces":
        cli, engine = without_namespaces(cli, programs), "userspace"
    runner = with_kvm(cli) if engine == "kvm" else cli
    assert converse(runner.with_prefix("run", "--engine", engine), work, flags=True) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--pass-fd 7", "--pass-fd 7: cannot pass it: Bad file descriptor"),
        ("--pass-fd 1", "must be from 3 to 1023"),
        ("--pass-fd 3 3</", "it is a folder"),
        (" ".join(f"--pass-fd {number}" for number in range(3, 9)), "at most 5"),
    ],
)
def test_what_cannot_be_passed_is_named(cli: Runner, flags: str, cause: str) -> None:
    result = replace(cli, prefix=()).run("sh", "-c", f'"$@" run {flags} -- true', "sh", *cli.prefix)
    assert result.status == 125
    assert cause in result.stderr


@pytest.mark.slow
def test_a_listening_socket_is_refused(cli: Runner) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = cli.run("run", "--pass-fd", server.fileno(), "--", "true", pass_fds=[server.fileno()])
    assert "a socket that is not connected" in result.stderr
