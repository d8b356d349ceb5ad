"""The directory of one container.

Locks, not process IDs, say what runs: the shim holds one on the directory, and the PID holder one on `alive`.
"""

import contextlib
import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from liteshield.errors import LiteShieldError, quoted
from liteshield.manager.connection import SOCKET
from liteshield.manager.directory import default_directory, private
from liteshield.oci.cgroup import Cgroup
from liteshield.system import folders, kernel

FORMAT = 1
SPECIFICATION = "1.0.2"

Status = Literal["creating", "created", "running", "paused", "stopped"]

_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,254}"
_RECORD, _NEXT_RECORD, _ALIVE = "state.json", "state.json.new", "alive"


def default_root() -> Path:
    """No composition's name has a dot."""
    return default_directory("oci.state")


@dataclass(frozen=True)
class Record:
    bundle: str = ""
    created: str = ""
    annotations: dict[str, str] = field(default_factory=dict)
    pid: int = 0
    """The PID holder's, once the container is created."""
    started: bool = False
    cgroup: str = ""
    made_cgroups: list[str] = field(default_factory=list)
    resources: dict[str, Any] = field(default_factory=dict)
    ceilings: dict[str, float] = field(default_factory=dict)
    hooks: dict[str, list[dict[str, Any]]] = field(default_factory=dict)


class State:
    def __init__(self, root: Path, name: str) -> None:
        if not re.fullmatch(_NAME, name):
            raise LiteShieldError(f"{quoted(name)} is not a container's ID", "use letters, digits and _ . + -")
        self.name = name
        self.path = root / name

    def claim(self) -> int:
        """Makes the directory, and returns a descriptor that holds its lock."""
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        status = self.path.parent.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise LiteShieldError(f"other users can write to {self.path.parent}", "give --root a private directory")
        try:
            self.path.mkdir(0o700)
        except FileExistsError:
            raise LiteShieldError(f"container {self.name} already exists", "delete it first") from None
        lock = os.open(self.path, folders.FOLDER_FLAGS)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def claim_alive(self) -> int:
        alive = private(str(self.path / _ALIVE), os.O_RDONLY | os.O_CREAT)
        fcntl.flock(alive, fcntl.LOCK_EX)
        return alive

    def exists(self) -> bool:
        return self.path.is_dir()

    def read(self) -> Record:
        """A `create` that was killed at once has left no record."""
        try:
            stored = json.loads((self.path / _RECORD).read_bytes())
            if stored.pop("version", None) == FORMAT:
                return Record(**stored)
        except FileNotFoundError:
            if self.exists() and not set(os.listdir(self.path)) - {_NEXT_RECORD}:
                return Record()
            # Engines look for these words.
            raise LiteShieldError(f"container {self.name} does not exist") from None
        except (ValueError, TypeError, AttributeError):
            pass
        message = f"{self.path / _RECORD} is damaged, or is of another runtime or version"
        raise LiteShieldError(message, "use the one that created the container")

    def write(self, record: Record) -> None:
        """For `create`, and after it for whoever is `changing` the record."""
        with open(self.path / _NEXT_RECORD, "w", opener=private) as file:
            json.dump({"version": FORMAT, **asdict(record)}, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(self.path / _NEXT_RECORD, self.path / _RECORD)

    @contextlib.contextmanager
    def changing(self) -> Iterator[Record]:
        while True:
            if not self.read().bundle:
                raise LiteShieldError(f"container {self.name} has not been created")
            with open(self.path / _RECORD, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(file.fileno()), os.stat(self.path / _RECORD)):
                    yield self.read()
                    return

    def status(self, record: Record) -> Status:
        if not record.pid:
            return "creating" if _is_locked(self.path) else "stopped"
        if not _is_locked(self.path / _ALIVE):
            return "stopped"
        if record.cgroup and Cgroup(record.cgroup).is_frozen():
            return "paused"
        return "running" if record.started else "created"

    def describe(self, record: Record, status: Status | None = None) -> dict[str, Any]:
        """As the specification's `state` has it."""
        status = status or self.status(record)
        return {
            "ociVersion": SPECIFICATION,
            "id": self.name,
            "status": status,
            "pid": 0 if status == "stopped" else record.pid,
            "bundle": record.bundle,
            "created": record.created,
            "annotations": record.annotations,
        }

    def open_pid_holder(self, record: Record) -> int | None:
        """A pidfd. While the lock is held after it was opened, the ID has not passed to another process."""
        try:
            pidfd = kernel.pidfd_open(record.pid)
        except OSError:
            return None
        if _is_locked(self.path / _ALIVE):
            return pidfd
        os.close(pidfd)
        return None

    def await_end(self, seconds: float) -> bool:
        """Whether the shim and the PID holder have ended."""
        deadline = time.monotonic() + seconds
        while _is_locked(self.path) or _is_locked(self.path / _ALIVE):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.002)
        return True

    def remove(self) -> None:
        """The record goes last, so that an interrupted deletion can be repeated."""
        for name in (SOCKET, _ALIVE, _NEXT_RECORD, _RECORD):
            (self.path / name).unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            self.path.rmdir()


def _is_locked(path: Path) -> bool:
    try:
        with folders.closing(os.open(path, os.O_RDONLY)) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
