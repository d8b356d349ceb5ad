"""What a hostile guest tries to reach. Its user could reach all of it natively."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.bundles import host_mount
from tests.support.runner import Runner

MARKER = "0a1b-not-for-the-guest"


@dataclass(frozen=True)
class Outside:
    secret: Path
    read_only: Path
    listener: socket.socket
    bystander: subprocess.Popen[bytes]

    def assert_untouched(self) -> None:
        assert self.secret.read_text() == MARKER
        assert {path.name for path in self.read_only.iterdir()} == {"file", "up", "absolute", "private"}
        assert (self.read_only / "file").read_text() == "unchanged"
        assert self.bystander.poll() is None
        with pytest.raises(BlockingIOError):
            self.listener.accept()


@contextmanager
def surroundings(native: Runner, work: Path) -> Iterator[Outside]:
    script = f"""
        mkdir ro rw ro/private rw/sub; printf {MARKER} | tee secret ro/private/key > rw/sub/key
        printf unchanged > ro/file; ln -s ../secret ro/up; ln -s "$PWD/secret" ro/absolute
    """
    assert native.shell(script).output == ""
    with socket.create_server(("127.0.0.1", 0)) as listener, native.start("sleep", "600") as bystander:
        listener.setblocking(False)
        yield Outside(work / "secret", work / "ro", listener, bystander.process)


def confining_mounts(work: Path) -> tuple[dict[str, str], ...]:
    """Covers `work`, and shows two folders of it, each with a hidden path."""
    return (
        {"path": str(work), "type": "tmpfs"},
        host_mount("/ro", work / "ro"),
        host_mount("/rw", work / "rw", "rw"),
        {"path": "/ro/private", "type": "hidden"},
        {"path": "/rw/sub/key", "type": "hidden"},
    )
