"""A supervisor, a container's shim and `switch` obey their user's commands, and no sandbox."""

import json
import os
import socket
import stat
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from liteshield.compiler.host.network import LISTENER_METADATA
from liteshield.manager.authentication import Peer
from liteshield.manager.connection import connect, listen
from tests.e2e.test_oci import oci  # noqa: F401
from tests.support.compositions import Project, idle
from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.installation import COMMAND
from tests.support.kvm import with_kvm
from tests.support.oci import RUNTIME, Runtime
from tests.support.runner import TIMEOUT, Runner, wait_until

REFUSED = "the request is refused, because it comes from a sandbox"
# It stays in the caller's namespaces, with all files in sight. Landlock only keeps it from making FIFOs.
UNDER_LANDLOCK = """
import ctypes, os, sys
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.syscall(446, libc.syscall(444, ctypes.byref(ctypes.c_uint64(1 << 10)), 8, 0), 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""

Guest = Callable[[str], Runner]


@pytest.fixture
def project(cli: Runner, work: Path) -> Iterator[Project]:
    project = Project(cli.with_prefix("compose", "--state-dir", work / "state"), work, work / "state")
    (work / "password").write_text("hunter2")
    project.up(only=idle(secrets={"password": {"file": "./password"}}))
    yield project
    project.succeed("down")
    assert (project.state / "supervisor.log").read_text() == ""


@pytest.fixture
def guest(cli: Runner, copied_command: Path, work: Path) -> Guest:
    """Python in a sandbox that has LiteShield, and `work` with its sockets."""

    def make(engine: str) -> Runner:
        packages = str(copied_command.parent)
        mounts = [{"path": path, "type": "host", "source": path, "sockets": True} for path in (str(work), packages)]
        policy = {"version": 1, "extends": ["base"], "filesystem": mounts, "environment": {"PYTHONPATH": packages}}
        (work / "guest.yaml").write_text(json.dumps(policy))
        runner = with_kvm(cli) if engine == "kvm" else cli
        return runner.with_prefix("run", "-p", "guest.yaml", "--engine", engine, "--", "/usr/bin/python3")

    return make


@pytest.mark.compose
@as_both_users
def test_a_supervisor_refuses_guests(project: Project, guest: Guest, copied_command: Path) -> None:
    for engine, words in (("host", ("exec", "only", "cat", "/run/secrets/password")), ("userspace", ("down",))):
        result = guest(engine).run(copied_command, "compose", "--state-dir", project.state, *words)
        assert (result.status != 0, result.stdout, REFUSED in result.stderr) == (True, "", True), result.stderr
    assert project.run("exec", "only", "cat", "/run/secrets/password").output == "hunter2"


@pytest.mark.compose
@pytest.mark.kvm
def test_a_supervisor_refuses_a_kvm_guest(project: Project, guest: Guest, copied_command: Path) -> None:
    assert REFUSED in guest("kvm").run(copied_command, "compose", "--state-dir", project.state, "ps").stderr


@pytest.mark.compose
@as_both_users
def test_namespaces_and_hardening_do_not_decide_who_is_obeyed(project: Project, native: Runner) -> None:
    def ps(*wrapper: str) -> str:
        command = native.with_environment(**project.command.environment).with_prefix(*wrapper, *project.command.prefix)
        result = command.run("ps")
        return result.stdout + result.stderr

    assert REFUSED in ps("/usr/bin/python3", "-c", UNDER_LANDLOCK)
    assert "running" in ps("setpriv", "--no-new-privs")
    assert "running" in ps("unshare", "--map-current-user", "--mount", "--pid", "--fork")


@pytest.mark.compose
@needs_root
def test_root_is_obeyed_by_a_users_supervisor(project: Project, native: Runner, work: Path) -> None:
    root = Runner(ROOT, work, native.environment)
    for wrapper in ((), ("unshare", "--mount", "setpriv", "--no-new-privs")):
        assert "running" in root.run(*wrapper, COMMAND, "compose", "--state-dir", project.state, "ps").output


@pytest.mark.containers
def test_a_containers_shim_refuses_guests(oci: Runtime, guest: Guest) -> None:  # noqa: F811
    with oci.running("one", "echo ready; sleep 100"):
        for engine in ("host", "userspace"):
            script = f"import sys; from liteshield.manager.connection import *; connect('{oci.states}/one', ())"
            assert REFUSED in guest(engine).run("-c", script).stderr
        result = guest("host").run("-c", RUNTIME.read_text(), "--root", oci.states, "exec", "one", "echo", "obeyed")
        assert (result.stdout, REFUSED in result.stderr) == ("", True), result.stderr
        assert oci("exec", "one", "echo", "obeyed").output == "obeyed\n"


@pytest.mark.switch
def test_switch_serves_no_client_without_a_seccomp_listener(cli: Runner, work: Path) -> None:
    state = {"fds": ["seccompFd"], "pid": os.getpid(), "state": {"id": "one"}, "metadata": LISTENER_METADATA}
    with (
        cli.start("switch", "-p", "base", "--socket", "s", stderr=subprocess.STDOUT) as switch,
        socket.socket(socket.AF_UNIX) as link,
    ):
        wait_until(lambda: link.connect_ex(str(work / "s")) == 0, "it listens")
        socket.send_fds(link, [json.dumps(state).encode()], [link.fileno()])
        assert "no container's state and listener" in switch.read_until("hint: ")


@pytest.mark.parametrize("answer", ["in turn", "ahead of the prompt", "by a child"])
def test_only_a_fresh_answer_from_the_process_that_connected_counts(answer: str) -> None:
    """Otherwise the ID that the server has looked up could be another process's by now."""
    server, client = socket.socketpair()
    with server, client, Peer(server) as peer:
        if not peer.looks_unconfined():
            pytest.skip("the tests run under no_new_privs")
        if answer == "ahead of the prompt":
            server.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
            client.send(b"!")
        peer.prompt(b"?")
        if answer == "by a child":
            subprocess.run(["echo"], stdout=client, check=True)
        client.send(b"!")
        assert peer.answers_prompt() == (answer == "in turn")


def test_a_server_of_the_first_release_gets_the_directory_that_it_waits_for(tmp_path: Path) -> None:
    with listen(tmp_path) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(TIMEOUT)
        connecting = pool.submit(connect, tmp_path, [listener.fileno()])
        with listener.accept()[0] as first:
            assert socket.recv_fds(first, 1, 4)[1] == []
        with listener.accept()[0] as second:
            descriptors = socket.recv_fds(second, 1, 4)[1]
            connecting.result().close()
    received = [stat.S_IFMT(os.fstat(each).st_mode) for each in descriptors]
    for each in descriptors:
        os.close(each)
    assert received == [stat.S_IFDIR, stat.S_IFSOCK]
