"""A Unix socket of the host is reached through a mount that says so, and through no other."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.settings import SANITISED_MODES

pytestmark = pytest.mark.also_under(*SANITISED_MODES)


@pytest.fixture
def sockets(native: Runner, work: Path, programs: Programs, sources: Path) -> Iterator[Path]:
    """Each socket greets with its path."""
    assert native.run("mkdir", "-p", "shared/deep", "private").status == 0
    names = ("shared/one", "shared/deep/two", "shared/secret", "private/three")
    with native.start("python3", programs.copy(sources / "greeter.py"), *names) as server:
        server.read_until("ready\n")
        yield work


@pytest.fixture
def dial(programs: Programs, sources: Path) -> Path:
    return programs.copy(sources / "dial.py")


def test_only_the_sockets_of_a_mount_that_passes_them_on_answer(sandbox: Sandbox, sockets: Path, dial: Path) -> None:
    (sockets / "shared/near").symlink_to("deep/two")
    (sockets / "shared/far").symlink_to(sockets / "private/three")
    runner = sandbox(
        host_mount("/run/shared", sockets / "shared") | {"sockets": True},
        {"path": "/run/shared/secret", "type": "hidden"},
        host_mount("/run/absent", sockets / "absent") | {"sockets": True, "optional": True},
        host_mount("/run/single", sockets / "private/three") | {"sockets": True},
    )
    expected = {
        "/run/shared/one": "shared/one",
        "/run/shared/near": "shared/deep/two",
        "/run/single": "private/three",
        "/run/shared/secret": "ENOENT",
        "/run/shared/deep": "ECONNREFUSED",
        "/run/shared/far": "ECONNREFUSED",
        "shared/one": "ECONNREFUSED",
    }
    result = runner.run("python3", dial, *expected)
    assert dict(zip(expected, result.output.split(), strict=True)) == expected
    assert f"set sockets: true on {sockets}" in result.stderr


def test_bytes_cross_and_descriptors_do_not(sandbox: Sandbox, sockets: Path) -> None:
    script = """
import errno, socket
s = socket.socket(socket.AF_UNIX)
s.setblocking(False); s.connect("/run/one"); s.setblocking(True)
try:
    socket.send_fds(s, [b"x"], [0])
except OSError as error:
    print(errno.errorcode[error.errno])
s.sendall(b"y" * 100_000); s.shutdown(socket.SHUT_WR)
print(s.getpeername(), len(s.makefile("rb").read()))
"""
    runner = sandbox(host_mount("/run/one", sockets / "shared/one") | {"sockets": True})
    assert runner.run("python3", "-c", script).output == "ENOTSUP\n/run/one 100011\n"


def test_naming_a_socket_with_a_flag_grants_it_and_a_ceiling_sees_that(cli: Runner, sockets: Path, dial: Path) -> None:
    command = ("-v", "shared/one:/run/one", "-v", f"{dial}:{dial}", "--", "python3", dial, "/run/one")
    assert cli.run("run", *command).output == "shared/one\n"
    mounts = f"[{{path: /run, type: host, source: ., mode: rw}}, {{path: {dial}, type: host, source: {dial}}}]"
    (sockets / "ceiling.yaml").write_text(f"version: 1\nextends: [base]\nfilesystem: {mounts}\n")
    result = cli.run("run", "--ceiling", "ceiling.yaml", *command)
    assert result.status == 125
    assert "connecting to sockets in" in result.stderr


def test_a_socket_as_a_plain_source_is_refused(sandbox: Sandbox, sockets: Path) -> None:
    result = sandbox(host_mount("/run/one", sockets / "shared/one")).run("true")
    assert result.status == 125
    assert "set sockets: true" in result.stderr
