"""The host changes after a bundle was compiled, or while it runs: a port is taken, or a mount's source is gone."""

import socket
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.faults.remains import assert_nothing_remains
from tests.support.bundles import Sandbox, host_mount
from tests.support.cgroups import Cgroups
from tests.support.identity import Identity
from tests.support.loopback import free_port
from tests.support.runner import Runner
from tests.support.slow import ENGINES, SAMPLED_ENGINES, slow
from tests.support.volumes import assert_clean, make_image, volume_mount

LIMITS = {"memory": "256M", "pids": 16}


@pytest.fixture
def source(native: Runner, work: Path) -> Path:
    assert native.shell("mkdir source && echo old >source/file").status == 0
    return work / "source"


@pytest.mark.parametrize("engine", SAMPLED_ENGINES)
@pytest.mark.parametrize("protocol", ["", slow("/udp")])
def test_a_taken_port_starts_nothing(
    engine: str, protocol: str, sandbox: Sandbox, cgroups: Cgroups, work: Path
) -> None:
    free, taken = free_port(), free_port()
    network = {"mode": "proxy", "publish": [f"{free}:80", f"{taken}:81{protocol}"]}
    runner = sandbox(engine=engine, network=network, resources=LIMITS)
    with socket.socket(type=socket.SOCK_DGRAM if protocol else socket.SOCK_STREAM) as holder:
        holder.bind(("127.0.0.1", taken))
        ended = runner.run("echo", "ran", preexec_fn=cgroups.enter)
    assert (ended.status, ended.stdout) == (125, "")
    assert f"error: cannot publish 127.0.0.1:{taken}{protocol}: Address already in use" in ended.stderr
    assert_nothing_remains(cgroups, work, free)
    assert runner.run("echo", "ran", preexec_fn=cgroups.enter).output == "ran\n"


def kinds_of_mount() -> Iterator[object]:
    for engine in ENGINES:
        for kind in ("host", "overlay") if engine == "host" else ("host", "overlay", "ext2"):
            yield (engine, kind) if engine == "userspace" else slow(engine, kind)


@pytest.mark.parametrize(("engine", "kind"), list(kinds_of_mount()))
def test_a_source_that_is_gone_starts_nothing(
    engine: str, kind: str, sandbox: Sandbox, cgroups: Cgroups, source: Path, work: Path, identity: Identity
) -> None:
    path = make_image(source / "image", identity) if kind == "ext2" else source
    runner = sandbox({"path": "/data", "type": kind, "source": str(path)}, engine=engine, resources=LIMITS)
    source.rename(work / "moved")
    ended = runner.run("echo", "ran", preexec_fn=cgroups.enter)
    assert (ended.status, ended.stdout) == (125, "")
    assert ended.stderr.count("liteshield: error:") == 1, ended.stderr
    assert str(path) in ended.stderr
    assert "No such file or directory" in ended.stderr
    assert_nothing_remains(cgroups, work)


@pytest.mark.parametrize("engine", SAMPLED_ENGINES)
def test_a_mount_follows_a_source_that_is_moved(engine: str, sandbox: Sandbox, source: Path, work: Path) -> None:
    runner = sandbox(host_mount("/data", source, "rw"), engine=engine)
    with runner.start("sh", "-c", "echo up; read go; cat /data/file && echo new >/data/file") as running:
        running.read_until("up\n")
        source.rename(work / "moved")
        source.mkdir()
        assert running.finish("go\n").output == "old\n"
    assert (work / "moved/file").read_text() == "new\n"
    assert list(source.iterdir()) == []


@pytest.mark.parametrize("engine", SAMPLED_ENGINES)
def test_a_source_that_is_removed_takes_no_new_file(engine: str, sandbox: Sandbox, source: Path) -> None:
    runner = sandbox(host_mount("/data", source, "rw"), engine=engine)
    script = (
        "exec 3</data/file; echo up; read go; cat <&3; cat /data/file; touch /data/new; mkdir /data/folder; echo on"
    )
    with runner.start("sh", "-c", script) as running:
        running.read_until("up\n")
        (source / "file").unlink()
        source.rmdir()
        ended = running.finish("go\n")
    assert ended.output == "old\non\n"
    assert [line.rpartition(": ")[2] for line in ended.stderr.splitlines()] == ["No such file or directory"] * 3


def test_a_volume_that_is_moved_keeps_its_writes(
    sandbox: Sandbox, source: Path, work: Path, identity: Identity
) -> None:
    runner = sandbox(volume_mount("/data", make_image(source / "image", identity)))
    with runner.start("sh", "-c", "echo up; read go; echo kept >/data/file") as running:
        running.read_until("up\n")
        source.rename(work / "moved")
        assert running.finish("go\n").status == 0
    (work / "moved").rename(source)
    assert_clean(source / "image")
    assert runner.run("cat", "/data/file").output == "kept\n"
