"""Flags of `run` that set limits, the user, variables and ports, and the one that quietens it."""

import json
import re
import socket
from pathlib import Path

import pytest

from tests.support.cgroups import Cgroups
from tests.support.loopback import connect, receive_all
from tests.support.runner import TIMEOUT, Runner, read_until
from tests.support.slow import slow

SERVER = """
import socket
stream, datagrams = socket.create_server(("127.0.0.1", 80)), socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("127.0.0.1", 53))
print("ready", flush=True)
with stream.accept()[0] as client:
    client.sendall(b"hello")
datagrams.sendto(*datagrams.recvfrom(99))
input()
"""


def test_limits_the_user_and_variables(cgroups: Cgroups, cli: Runner, work: Path) -> None:
    (work / "env").write_text("A=from the file\nB=overruled\nPASSED\nUNSET\n")
    flags = ("--memory", "64M", "--cpus", "1.5", "--pids", "9", "--user", "77:78", "-e", "B=flag", "--env-file", "env")
    script = 'cd /sys/fs/cgroup; echo $(cat memory.max cpu.max pids.max; id -u; id -g) "$A,$B,$PASSED,${UNSET-none}"'
    result = cli.with_environment(PASSED="in").run("run", *flags, "--", "sh", "-c", script, preexec_fn=cgroups.enter)
    assert result.output == f"{64 << 20} 150000 100000 9 77 78 from the file,flag,in,none\n"


@pytest.mark.slow
def test_a_workload_cannot_edit_its_file_of_variables(cli: Runner, work: Path) -> None:
    (work / "env").write_text("A=1\n")
    assert cli.run("run", "-v", ".:/work:rw", "--env-file", "env", "--", "sh", "-c", "echo TOKEN >>/work/env").status
    assert (work / "env").read_text() == "A=1\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--memory", "lots", '--memory lots: "lots" is not a size'),
        ("--user", "a b", "is not a user"),
        ("--env-file", "absent", "cannot read absent: No such file"),
        ("--publish", "0:70000", "--publish 0:70000: port 70000 is out of range"),
    ],
)
def test_a_bad_value_is_named(cli: Runner, flag: str, value: str, cause: str) -> None:
    result = cli.run("run", flag, value, "--", "true")
    assert result.status == 125
    assert cause in result.stderr


@pytest.mark.parametrize("engine", ["userspace", slow("host", marks=[pytest.mark.needs_namespaces])])
def test_port_zero_takes_a_free_one_and_says_which(cli: Runner, engine: str) -> None:
    flags = ("--engine", engine, "--quiet", "--publish", "0:80", "--publish", "127.0.0.1:0:53/udp")
    with cli.start("run", *flags, "--", "python3", "-c", SERVER) as running:
        assert running.process.stderr
        said = read_until(running.process.stderr.fileno(), "/udp\n")
        ports = dict(re.findall(r"port (\d+) is published on 127\.0\.0\.1:(\d+)", said))
        running.read_until("ready\n")
        with connect(int(ports["80"])) as client:
            assert receive_all(client) == b"hello"
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.settimeout(TIMEOUT)
            client.sendto(b"echo", ("127.0.0.1", int(ports["53"])))
            assert client.recv(99) == b"echo"
        assert running.finish("\n").status == 0


def test_quiet_leaves_errors_and_the_records(cli: Runner, work: Path) -> None:
    (work / "src").mkdir()
    flags = ("-q", "-v", "src:/work:overlay", "--events", "events", "--report", "report")
    result = cli.run("run", *flags, "--", "sh", "-c", "{ touch /usr/x /work/y; sleep 9 & } 2>/dev/null >&2; exit 3")
    assert (result.status, result.stderr) == (3, "")
    assert "/usr/x" in (work / "events").read_text()
    assert json.loads((work / "report").read_text())["discarded"] == ["/work"]
    assert "liteshield: error:" in cli.run("run", *flags, "--", "absent").stderr
