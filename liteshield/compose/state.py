"""The directory of one composition: its supervisor's socket, its doors, its logs and its events.

Nothing in it says what runs. The supervisor holds a lock on the directory and its workloads end with it, so a
composition is up exactly while the socket answers, and no process ID is ever stored.
"""

import contextlib
import fcntl
import os
import shutil
import stat
from dataclasses import dataclass
from pathlib import Path

from liteshield.control.connection import SOCKET
from liteshield.errors import LiteShieldError

FORMAT = "1"

_FORMAT_FILE = "liteshield-state"
_ELSEWHERE = "name another directory with --state-dir"


def system_directory(name: str) -> Path:
    return Path("/run", f"liteshield-{name}")


def default_directory(name: str) -> Path:
    system = system_directory(name)
    if _is_mine(system) or (os.geteuid() == 0 and os.access(system.parent, os.W_OK)):
        return system
    # su and sudo can leave another user's XDG_RUNTIME_DIR behind.
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR", ""))
    if runtime.is_absolute() and _is_mine(runtime):
        return runtime / system.name
    shared = Path("/tmp", f"liteshield-{os.geteuid()}")
    with contextlib.suppress(FileExistsError):
        shared.mkdir(0o700)
    if not _is_mine(shared) or shared.lstat().st_mode & 0o077:
        raise LiteShieldError(f"{shared} is not a private directory of yours", f"set XDG_RUNTIME_DIR, or {_ELSEWHERE}")
    return shared / name


def _is_mine(path: Path) -> bool:
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()


@dataclass(frozen=True)
class State:
    path: Path
    """Absolute."""

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def doors(self) -> Path:
        return self.path / "doors"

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
                raise LiteShieldError(f"{self.path} belongs to user {owner}", f"act as that user, or {_ELSEWHERE}")
            found = (self.path / _FORMAT_FILE).read_text(errors="replace").strip()
        except FileNotFoundError:
            return False
        except OSError as error:
            raise LiteShieldError(f"cannot use {self.path}: {error.strerror}", _ELSEWHERE) from error
        if found not in (FORMAT, ""):
            raise LiteShieldError(f"{self.path} is of another LiteShield version", f"use that one, or {_ELSEWHERE}")
        return True

    def lock(self) -> int | None:
        """A descriptor that holds the directory's lock, or None if a supervisor has it."""
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise LiteShieldError(f"cannot use {self.path}: {error.strerror}", _ELSEWHERE) from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor

    def reset(self, lock: int, host_user: tuple[int, int] | None) -> None:
        """Makes the locked directory private, and clears what the last supervisor left."""
        if (owner := os.fstat(lock).st_uid) != os.geteuid():
            raise LiteShieldError(f"{self.path} belongs to user {owner}", f"act as that user, or {_ELSEWHERE}")
        if not self.check() and os.listdir(lock):
            raise LiteShieldError(f"{self.path} holds other files", "give --state-dir a new or empty directory")
        # Sandboxes that act as another user pass through to their doors. All else inside is closed to them.
        os.fchmod(lock, 0o711 if host_user else 0o700)
        with open(self.path / _FORMAT_FILE, "w", opener=private) as file:
            file.write(FORMAT + "\n")
        for folder in (self.logs, self.doors):
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(folder)
            folder.mkdir(0o700)
        if host_user:
            os.chown(self.doors, *host_user)
        self.crash_log.unlink(missing_ok=True)
        self.remove_socket()

    def remove_socket(self) -> None:
        (self.path / SOCKET).unlink(missing_ok=True)


def private(path: str, flags: int) -> int:
    """An opener for files of the state directory."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def fill_standard_streams() -> None:
    """Otherwise the lock or the socket could land in the place of one that the caller left closed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
