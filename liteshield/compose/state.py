"""The directory of one composition: its supervisor's socket, its peer sockets, its logs and its events.

Nothing in it says what runs. The supervisor holds a lock on the directory and its workloads end with it, so a
composition is up exactly while the socket answers, and no process ID is ever stored.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from liteshield.errors import LiteShieldError, failing_as
from liteshield.manager.client import Connection
from liteshield.manager.connection import SOCKET, connect
from liteshield.manager.directory import ELSEWHERE, private
from liteshield.system import folders

FORMAT = "1"

_FORMAT_FILE = "liteshield-state"
_FOLDER_FILE = "folder"


@dataclass(frozen=True)
class State:
    path: Path
    """Absolute."""

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def peers_directory(self) -> Path:
        return self.path / "doors"

    @property
    def scratch(self) -> Path:
        """For liteshield.compose.scratch. It holds programs, and a state directory in /run may allow none."""
        existing = next(path for path in (self.path, *self.path.parents) if os.path.exists(path))
        if not os.statvfs(existing).f_flag & os.ST_NOEXEC:
            return self.path / "scratch"
        name = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]
        return Path("/var/tmp", f"liteshield-scratch-{os.geteuid()}-{name}")

    @property
    def events(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def crash_log(self) -> Path:
        return self.path / "supervisor.log"

    def check(self) -> bool:
        """Whether a composition has used the directory. Raises `LiteShieldError` if it is not ours to read."""
        try:
            owner = self.path.stat().st_uid
            if os.geteuid() not in (0, owner):
                raise LiteShieldError(f"{self.path} belongs to user {owner}", f"act as that user, or {ELSEWHERE}")
            found = (self.path / _FORMAT_FILE).read_text(errors="replace").strip()
        except FileNotFoundError:
            return False
        except OSError as error:
            raise LiteShieldError(f"cannot use {self.path}: {error.strerror}", ELSEWHERE) from error
        if found not in (FORMAT, ""):
            raise LiteShieldError(f"{self.path} is of another LiteShield version", f"use that one, or {ELSEWHERE}")
        return True

    def ask(self, command: str, descriptors: Sequence[int] = (), **fields: object) -> Connection | None:
        """None if the composition is not up."""
        return Connection.ask(self.path, command, descriptors, **fields) if self.check() else None

    def lock(self) -> int | None:
        """A descriptor that holds the directory's lock, or None if a supervisor has it."""
        with failing_as(f"cannot use {self.path}", ELSEWHERE):
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor

    def reset(
        self, lock: int, host_user: tuple[int, int] | None, folder_of_file: str, kept_logs: Collection[str] = ()
    ) -> None:
        """Makes the locked directory private, and clears what the last supervisor left, but for `kept_logs`."""
        if (owner := os.fstat(lock).st_uid) != os.geteuid():
            raise LiteShieldError(f"{self.path} belongs to user {owner}", f"act as that user, or {ELSEWHERE}")
        if not self.check() and os.listdir(lock):
            raise LiteShieldError(f"{self.path} holds other files", "give --state-dir a new or empty directory")
        # Sandboxes that act as another user pass through to their peer sockets. All else inside is closed to them.
        os.fchmod(lock, 0o711 if host_user else 0o700)
        with open(self.path / _FORMAT_FILE, "w", opener=private) as file:
            file.write(FORMAT + "\n")
        self.logs.mkdir(0o700, exist_ok=True)
        for log in self.logs.iterdir():
            if log.name.partition(".")[0] not in kept_logs:
                log.unlink()
        self.remove_sockets()
        self.peers_directory.mkdir(0o700)
        if host_user:
            os.chown(self.peers_directory, *host_user)
        with contextlib.suppress(FileNotFoundError):
            if self.crash_log.stat().st_size:
                self.crash_log.replace(f"{self.crash_log}.1")
        with open(self.path / _FOLDER_FILE, "wb", opener=private) as record:
            record.write(os.fsencode(folder_of_file))

    def rival_of(self, folder: str) -> str | None:
        """The folder whose composition is up here, if that is another one."""
        try:
            other = os.fsdecode((self.path / _FOLDER_FILE).read_bytes())
            if os.path.samefile(other, folder) or not (link := connect(self.path, ())):
                return None
        except OSError:
            return None  # It has been moved, so it may be this one.
        link.close()
        return other

    def remove_socket(self) -> None:
        (self.path / SOCKET).unlink(missing_ok=True)

    def remove_sockets(self) -> None:
        """The peer sockets too. This and the next are for whoever holds the lock."""
        self.remove_socket()
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.peers_directory)

    def remove(self) -> None:
        """The file that marks the directory as ours goes last, so that `reset` takes whatever a kill leaves."""
        with folders.opened(self.path) as folder:
            for name in sorted(os.listdir(folder), key=lambda name: name == _FORMAT_FILE):
                folders.remove(folder, name)
        self.path.rmdir()
