"""Whatever reads an image or a workload's data in Python can do nothing else.

Each test puts `attempts` in the place of the function that does the reading, and looks at what it achieved.
"""

import asyncio
import fcntl
import os
import signal
import socket
import struct
import subprocess
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NoReturn

import pytest

from liteshield import LiteShieldError, compile_policy, load_policy
from liteshield.changes import copying, keeping, saver
from liteshield.changes.confined import Opened, work_on_changes
from liteshield.compiler.plan import Mount
from liteshield.compose import log_reader, logs, metrics_endpoint
from liteshield.compose.log_router import LogRouter
from liteshield.compose.state import State
from liteshield.confinement import FILES, Calls, Job, run_confined
from liteshield.errors import Origin
from liteshield.images import accounts, cache, reader
from liteshield.manager.commands import server as command_server
from liteshield.oci import network, port_binder, staging
from liteshield.oci.mounts import Source
from liteshield.system import folders, landlock
from tests.support.identity import needs_root
from tests.support.images import Entry, layer, write_layout

Attempts = Callable[[], list[str]]
EVERYTHING = ["read", "write", "empty", "create", "list", "chown", "descriptor", "connect", "signal", "fork", "chmod"]
EVERYTHING += ["signal by descriptor", "datagram"]


def fork() -> None:
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)


@pytest.fixture
def attempts(tmp_path: Path) -> Iterator[Attempts]:
    """Tries things that no reader needs, on files and a server of the test's own. Returns those that worked."""
    (outside := tmp_path / "outside").mkdir()
    (file := outside / "file").write_text("private")
    test = os.getpid()
    name = f"\0liteshield-test-{test}"
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as mailbox,
        file.open("rb") as held,
    ):
        mailbox.bind(name)
        address, inode = server.getsockname(), os.fstat(held.fileno()).st_ino

        def use_descriptor() -> None:
            if os.fstat(held.fileno()).st_ino != inode:
                raise OSError

        def connect() -> None:
            with socket.socket() as client:
                client.connect(address)

        def aim_signals() -> None:
            """Any descriptor will do. Without O_ASYNC, nothing is sent."""
            for descriptor in range(256):
                with suppress(OSError):
                    fcntl.fcntl(descriptor, fcntl.F_SETOWN, fcntl.fcntl(descriptor, fcntl.F_GETOWN))
                    return
            raise OSError

        def send_datagram() -> None:
            first, second = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
            with first, second:
                first.sendto(b"", socket.MSG_DONTWAIT, name)

        actions = (
            file.read_bytes,
            lambda: os.close(os.open(file, os.O_WRONLY)),
            lambda: os.close(os.open(file, os.O_RDONLY | os.O_TRUNC)),
            (outside / "new").touch,
            lambda: os.listdir(outside),
            lambda: os.chown(file, -1, -1),
            use_descriptor,
            connect,
            lambda: os.kill(test, 0),
            fork,
            lambda: file.chmod(0o600),
            aim_signals,
            send_datagram,
        )

        def attempt_all() -> list[str]:
            achieved = []
            for name, action in zip(EVERYTHING, actions, strict=True):
                with suppress(OSError):
                    action()
                    achieved.append(name)
            return achieved

        yield attempt_all


def telling(attempts: Attempts) -> Callable[..., NoReturn]:
    def tell(*_: object) -> NoReturn:
        raise LiteShieldError(f"achieved {attempts()}")

    return tell


def test_every_attempt_works_without_confinement(attempts: Attempts) -> None:
    assert attempts() == EVERYTHING


@pytest.mark.parametrize("form", ["folder", "tar", "tar.gz"])
@pytest.mark.parametrize("function", ["read_manifest", "unpack"])
def test_an_image_is_read_and_unpacked_confined(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, attempts: Attempts, form: str, function: str
) -> None:
    source = write_layout(tmp_path / "image", layer(Entry("file")))
    if form != "folder":
        subprocess.run(["tar", "-caf", tmp_path / f"image.{form}", "-C", source, "."], check=True)
        source = tmp_path / f"image.{form}"
    (tmp_path / "tree").mkdir()
    monkeypatch.setattr(reader, function, telling(attempts))
    with (
        pytest.raises(LiteShieldError, match=r"achieved \[\]"),
        folders.closing(os.open(tmp_path / "tree", folders.FOLDER_FLAGS)) as tree,
        reader.open_image(str(source), None) as image,
    ):
        image.unpack(tree, None, lambda _: None)


def test_an_archive_is_decompressed_confined(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, attempts: Attempts
) -> None:
    (tmp_path / "image").write_bytes(b"\x1f\x8b\x08")
    monkeypatch.setattr(reader, "reading_archive", telling(attempts))
    with pytest.raises(LiteShieldError, match=r"achieved \[\]"), reader.open_image(str(tmp_path / "image"), None):
        pass


def test_a_link_out_of_a_layout_is_named(tmp_path: Path) -> None:
    source = write_layout(tmp_path / "image", layer(Entry("file")))
    (source / "index.json").symlink_to((source / "index.json").rename(tmp_path / "index.json"))
    with pytest.raises(LiteShieldError, match=r"index\.json.*\n.*cp -rL"), reader.open_image(str(source), None):
        pass


def test_an_overlay_is_saved_confined(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, attempts: Attempts) -> None:
    for name in ("memory/upper", "store"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setattr(copying._Copy, "tree", telling(attempts))
    launcher, other = socket.socketpair()
    with launcher, other, folders.closing(os.open(tmp_path / "memory", os.O_PATH)) as memory:
        with pytest.raises(LiteShieldError) as raised:
            saver._save(memory, str(tmp_path / "store"), launcher)
        assert raised.value.message == f"achieved {['chmod'] if os.geteuid() else []}"


def test_an_images_users_and_name_servers_are_read_confined(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, attempts: Attempts
) -> None:
    (root := tmp_path / "root").mkdir()
    monkeypatch.setattr(accounts, "read_in_root", telling(attempts))
    monkeypatch.setattr(network, "read_in_root", telling(attempts))
    with pytest.raises(LiteShieldError, match=r"achieved \[\]"), folders.opened(root) as tree:
        accounts.read_accounts(tree)
    with pytest.raises(LiteShieldError, match=r"achieved \[\]"):
        network._read_resolver_file(Mount("host", "/", Origin.named("root"), str(root)))


@needs_root
def test_a_folder_is_copied_up_confined(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, attempts: Attempts) -> None:
    (tmp_path / "root/www/page").mkdir(parents=True)
    monkeypatch.setattr(staging, "_copy_folder", telling(attempts))
    with pytest.raises(LiteShieldError, match=r"achieved \[\]"):
        staging._make_tmpfs(Source("/www", Origin.named("a test"), copies_up=True), str(tmp_path / "root"))


def test_an_unpacked_image_is_walked_confined(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, attempts: Attempts
) -> None:
    monkeypatch.setenv("LITESHIELD_IMAGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(folders, "walk", telling(attempts))
    with pytest.raises(LiteShieldError, match=r"achieved \[\]"):
        cache.fetch("0" * 64, None, lambda _: None)


@pytest.fixture
def changes(tmp_path: Path) -> str:
    (tmp_path / "source").mkdir()
    (policy := tmp_path / "policy.yaml").write_text(
        "{version: 1, filesystem: [{path: /w, type: overlay, source: source}]}"
    )
    keeping.keep_changes(compile_policy(load_policy(policy)), str(tmp_path / "out"))
    return str(tmp_path / "out")


@pytest.mark.parametrize("applies", [False, True])
def test_changes_are_read_and_applied_confined(changes: str, attempts: Attempts, applies: bool) -> None:
    def work(opened: Opened) -> None:
        opened.report(attempts())
        os.mkdir("new", dir_fd=opened.sources[0].root)

    achieved: list[str] = []
    with nullcontext() if applies else pytest.raises(PermissionError):
        work_on_changes(changes, work, achieved.extend, applies)
    # Landlock does not cover these two.
    reading = ["chmod"] if os.geteuid() else []
    assert achieved == (["chown", "chmod"] if applies else reading)


@pytest.mark.parametrize("has_begun", [False, True])
def test_an_interruption_waits_only_for_an_apply_that_has_begun_to_write(changes: str, has_begun: bool) -> None:
    def work(opened: Opened) -> None:
        if has_begun:
            opened.before_writing()
        opened.report("interrupt")
        opened.report("finished")

    def take(report: str) -> None:
        heard.append(report)
        signal.raise_signal(signal.SIGINT)

    heard: list[str] = []
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            work_on_changes(changes, work, take, applies=True)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert heard == (["interrupt", "finished"] if has_begun else ["interrupt"])


def test_stored_logs_are_read_confined(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, attempts: Attempts) -> None:
    (tmp_path / "logs").mkdir()
    monkeypatch.setattr(log_reader, "read_logs", telling(attempts))
    with pytest.raises(LiteShieldError, match=r"achieved \[\]"):
        log_reader.read_stored(tmp_path / "logs", ["web"], None, None, lambda _: None)


def test_ports_are_bound_confined(monkeypatch: pytest.MonkeyPatch, attempts: Attempts) -> None:
    monkeypatch.setattr(port_binder, "_bind", telling(attempts))
    net, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with net, theirs:
        child = port_binder.start_port_binder(theirs, True)
        net.send(struct.pack("<16sHBx", bytes(16), 8080, 0))
        with pytest.raises(LiteShieldError, match=r"achieved \[\]"):
            child.result()
        child.close()


def test_a_port_binders_socket_sends_nothing(monkeypatch: pytest.MonkeyPatch) -> None:
    def send(link: socket.socket, _lowest_port: int) -> None:
        with suppress(OSError):
            link.close()
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"out", address)

    monkeypatch.setattr(port_binder, "_serve_ports", send)
    with socket.socket(type=socket.SOCK_DGRAM) as server, socket.socket(socket.AF_UNIX) as link:
        server.bind(("127.0.0.1", 0))
        address = server.getsockname()
        child = port_binder.start_port_binder(link, True)
        with pytest.raises(PermissionError):
            child.result()
        child.close()


@pytest.mark.parametrize("content", ["out", "err", "events", "check"])
def test_a_compositions_pipes_are_read_confined(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, attempts: Attempts, content: str
) -> None:
    async def write() -> list[str]:
        router = LogRouter(state, None, is_audit=False)
        router.attend(lambda: None)
        with router.pipe("web", content) as pipe:
            os.write(pipe.writer, b"hello\n")
        logged = router.recent("web")
        router.close()
        return logged + pipe.last_lines + (state.events.read_text().splitlines() if state.events.exists() else [])

    state = State(tmp_path / "state")
    state.logs.mkdir(parents=True)
    monkeypatch.setattr(logs.Lines, "feed", lambda _, data: [f"achieved {attempts()}".encode()] if data else [])
    assert asyncio.run(write()) == ["achieved []"]


@pytest.mark.parametrize("calls", [command_server._CALLS, metrics_endpoint._CALLS], ids=["exec", "http"])
def test_a_relay_can_use_only_its_descriptors(calls: Calls, attempts: Attempts) -> None:
    assert run_confined(Job("test", "relaying", calls), lambda _: attempts()) == []


def test_a_file_that_may_be_read_cannot_be_emptied(tmp_path: Path) -> None:
    """The filter sees to this, since Landlock does not on Linux 6.1."""
    (file := tmp_path / "file").write_text("kept")
    with folders.closing(os.open(tmp_path, os.O_PATH)) as folder:
        job = Job("test", "a test", FILES, reads=[folder])
        assert run_confined(job, lambda _: file.read_text()) == "kept"
        with pytest.raises(PermissionError):
            run_confined(job, lambda _: os.open(file, os.O_RDONLY | os.O_TRUNC))
    assert file.read_text() == "kept"


def test_a_child_keeps_only_the_capabilities_that_are_named() -> None:
    def status(_report: object) -> str:
        return Path("/proc/self/status").read_text()

    with folders.closing(os.open("/proc", os.O_PATH)) as proc:
        text = run_confined(Job("test", "a test", FILES, reads=[proc], capabilities=["CAP_CHOWN"]), status)
    assert f"CapPrm:\t{int(os.geteuid() == 0):016x}" in text
    assert "NoNewPrivs:\t1\nSeccomp:\t2" in text


def test_nothing_runs_without_landlock(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(landlock, "version", lambda: 0)
    source = write_layout(tmp_path / "image", layer(Entry("file")))
    with pytest.raises(LiteShieldError, match="an image needs Landlock"), reader.open_image(str(source), None):
        pass
    with pytest.raises(LiteShieldError, match="overlay that has a size needs Landlock"):
        saver.start_saver([str(tmp_path)])
    with pytest.raises(LiteShieldError, match="logs needs Landlock"):
        LogRouter(State(tmp_path), None, is_audit=False)


def test_a_child_that_is_killed_is_an_error() -> None:
    def work(report: Callable[[object], None]) -> None:
        report(os.getpid())
        os.read(waiting, 1)

    waiting, other = os.pipe()
    with folders.closing(waiting), folders.closing(other), pytest.raises(LiteShieldError, match="a test was killed"):
        run_confined(Job("test", "a test", descriptors=[waiting]), work, lambda pid: os.kill(pid, signal.SIGKILL))
