"""Where a manager keeps its state, unless it is told."""

import contextlib
import os
import pwd
import stat
from pathlib import Path

from liteshield.errors import LiteShieldError

# systemd removes a user's directory there when their last session ends, unless they linger.
_SESSIONS = Path("/run/user")
_LINGERING = Path("/var/lib/systemd/linger")
ELSEWHERE = "name another directory with --state-dir"


def system_directory(name: str) -> Path:
    return Path("/run", f"liteshield-{name}")


def default_directory(name: str, outlives_session: bool = False) -> Path:
    """With `outlives_session`, a new one is not put where it would be removed from under what still runs."""
    system = system_directory(name)
    if _is_mine(system) or (os.geteuid() == 0 and os.access(system.parent, os.W_OK)):
        return system
    shared = Path("/tmp", f"liteshield-{os.geteuid()}")
    # su and sudo can leave another user's XDG_RUNTIME_DIR behind.
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR", ""))
    if runtime.is_absolute() and _is_mine(runtime):
        # One that was started before the user began to linger stays where it is.
        avoids = outlives_session and runtime.parent == _SESSIONS and (not _lingers() or _is_mine(shared / name))
        if not avoids or _is_mine(runtime / system.name):
            return runtime / system.name
    with contextlib.suppress(FileExistsError):
        shared.mkdir(0o700)
    if not _is_mine(shared) or shared.lstat().st_mode & 0o077:
        raise LiteShieldError(f"{shared} is not a private directory of yours", f"remove it, or {ELSEWHERE}")
    return shared / name


def _lingers() -> bool:
    try:
        return (_LINGERING / pwd.getpwuid(os.geteuid()).pw_name).exists()
    except (KeyError, OSError):
        return False


def _is_mine(path: Path) -> bool:
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()


def private(path: str, flags: int) -> int:
    """An opener for files of the state directory."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
