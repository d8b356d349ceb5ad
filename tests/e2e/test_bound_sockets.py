"""The host reaches a Unix socket that the workload binds in a writable mount with `sockets`, and datagrams cross."""

import os
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import ORDINARY, ROOT, Identity, needs_root
from tests.support.runner import Runner

pytestmark = [
    pytest.mark.also_under("no-namespaces", "kvm", "sanitised"),
    pytest.mark.always_under("no-namespaces"),
]

ECHO_SERVER = """
import os, socket, struct, sys, threading
def serve(client):
    with client:
        client.sendall(b"%d %d %d\\n" % struct.unpack("3I", client.getsockopt(1, socket.SO_PEERCRED, 12)))
        while part := client.recv(65536):
            client.sendall(part)
def accept_all():
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],)).start()
def step(name):
    print(name, flush=True)
    sys.stdin.readline()
os.umask(0o027)
listener = socket.socket(socket.AF_UNIX)
listener.bind("/run/app/socket")
step("bound")
os.chmod("/run/app/socket", 0o777)
listener.listen()
threading.Thread(target=accept_all, daemon=True).start()
step("listening")
"""


@pytest.fixture
def folder(native: Runner, work: Path) -> Path:
    assert native.run("mkdir", "app").status == 0
    return work / "app"


@pytest.fixture
def opened(sandbox: Sandbox, folder: Path) -> Runner:
    return sandbox(host_mount("/run/app", folder, "rw") | {"sockets": True})


def connect(path: Path, kind: int = socket.SOCK_STREAM) -> socket.socket:
    """Through a descriptor, as the folder's path may be too long for an address."""
    client = socket.socket(socket.AF_UNIX, kind)
    client.settimeout(10)
    target = os.open(path, os.O_PATH)
    try:
        client.connect(f"/proc/self/fd/{target}")
    except OSError:
        client.close()
        raise
    finally:
        os.close(target)
    return client


def echo(path: Path, message: bytes) -> bytes:
    with connect(path) as client, client.makefile("rb") as replies:
        client.sendall(message)
        client.shutdown(socket.SHUT_WR)
        replies.readline()
        return replies.read()


def test_the_host_is_served_from_listen_until_the_end(opened: Runner, folder: Path) -> None:
    path = folder / "socket"
    with opened.start("python3", "-c", ECHO_SERVER) as server:
        server.read_until("bound\n")
        assert path.stat().st_mode == stat.S_IFSOCK | 0o750
        with pytest.raises(ConnectionRefusedError):
            connect(path)
        server.send("\n")
        server.read_until("listening\n")
        messages = [bytes([number]) * 1000 * number for number in range(100)]
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda message: echo(path, message), messages)) == messages
        server.send("\n")
        assert server.finish().status == 0
    with pytest.raises(ConnectionRefusedError):
        connect(path)


@needs_root
@pytest.mark.parametrize("identity", [ORDINARY, ROOT], ids=lambda identity: identity.name)
def test_a_client_passes_for_the_workloads_user_only_if_it_is_that_user(
    identity: Identity, opened: Runner, native: Runner, folder: Path
) -> None:
    ask = (
        "import socket; s = socket.socket(socket.AF_UNIX); s.connect('app/socket'); print(s.recv(99).decode(), end='')"
    )
    with opened.start("python3", "-c", ECHO_SERVER) as server:
        server.send("\n")
        server.read_until("listening\n")
        assert native.run("python3", "-c", ask).output == f"0 {identity.uid} {identity.gid}\n"
        with connect(folder / "socket") as as_root:
            assert as_root.recv(99) == (b"0 0 0\n" if identity == ROOT else b"0 65534 65534\n")


def test_without_the_key_the_host_is_refused(sandbox: Sandbox, folder: Path) -> None:
    with sandbox(host_mount("/run/app", folder, "rw")).start("python3", "-c", ECHO_SERVER) as server:
        server.send("\n")
        server.read_until("listening\n")
        with pytest.raises(ConnectionRefusedError):
            connect(folder / "socket")


def test_binding_keeps_to_linuxs_rules_and_to_the_mount(sandbox: Sandbox, folder: Path, work: Path) -> None:
    script = """
import errno, os, socket
def attempt(action, path, kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_UNIX, kind) as own:
        try:
            getattr(own, action)(path)
            if action == "bind" and kind == socket.SOCK_STREAM:
                own.listen()
        except OSError as error:
            return errno.errorcode[error.errno]
outcomes = set()
for kind in [socket.SOCK_STREAM, socket.SOCK_DGRAM] * 600:
    outcomes.add((attempt("bind", "/run/app/brief", kind), attempt("connect", "/run/app/brief", kind)))
    os.unlink("/run/app/brief")
print(*outcomes)
print(*(attempt("bind", path) for path in ("/run/app/link", "/run/app/out/new", "/run/fixed/new")))
"""
    (folder / "link").symlink_to("new")
    (folder / "out").symlink_to("../outside")
    (work / "outside").mkdir(mode=0o777)
    runner = sandbox(
        host_mount("/run/app", folder, "rw") | {"sockets": True}, host_mount("/run/fixed", folder) | {"sockets": True}
    )
    assert runner.run("python3", "-c", script).output == "(None, 'ECONNREFUSED')\nEADDRINUSE ENOENT EROFS\n"
    assert sorted(os.listdir(folder)) == ["link", "out"]
    assert not os.listdir(work / "outside")


def test_datagrams_from_the_host_all_arrive_whole_and_in_order(opened: Runner, folder: Path) -> None:
    script = """
import select, socket
own = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
own.bind("/run/app/log")
print("bound", flush=True)
for number in range(300):
    select.select([own], [], [])
    assert own.recvfrom(200_000) == (bytes([number % 256]) * 500 * number, None)
"""
    with opened.start("python3", "-c", script) as server:
        server.read_until("bound\n")
        with connect(folder / "log", socket.SOCK_DGRAM) as client:
            for number in range(300):
                client.send(bytes([number % 256]) * 500 * number)
        assert server.finish().status == 0


LOG_READER = """
import socket, sys
own = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
own.bind("app/log")
print("bound", flush=True)
sys.stdin.readline()
while message := own.recv(999):
    print(message.decode().split()[-1])
"""


def test_syslog_reaches_a_datagram_socket_of_the_host(sandbox: Sandbox, native: Runner, folder: Path) -> None:
    script = """
import os, socket, syslog
syslog.syslog("first")
own = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
own.sendto(b"addressed", "/dev/log")
os.chdir("/dev"); own.connect("log"); os.chdir("/")
sent = 0
try:
    while True:
        sent += own.send(b"x", socket.MSG_DONTWAIT)
except BlockingIOError:
    print(sent, "full", flush=True)
own.send(b"last"); own.send(b"")
"""
    with native.start("python3", "-c", LOG_READER) as reader:
        reader.read_until("bound\n")
        runner = sandbox(host_mount("/dev/log", folder / "log") | {"sockets": True})
        with runner.start("python3", "-c", script) as writer:
            sent = int(writer.read_until("full\n").split()[0])
            reader.send("\n")
            result = writer.finish()
        assert (result.status, result.stderr) == (0, "")
        assert reader.finish().stdout.split() == ["first", "addressed", *"x" * sent, "last"]


def test_a_datagram_for_a_mount_without_the_key_is_denied(sandbox: Sandbox, native: Runner, folder: Path) -> None:
    script = "import socket; socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', '/run/app/log')"
    with native.start("python3", "-c", LOG_READER) as reader:
        reader.read_until("bound\n")
        result = sandbox(host_mount("/run/app", folder, "rw")).run("python3", "-c", script)
    assert "ConnectionRefusedError" in result.stderr
    assert "set sockets: true" in result.stderr
