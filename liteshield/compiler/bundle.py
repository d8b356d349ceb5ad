"""Writes a bundle. It is built beside its destination and swapped in, so nobody sees half of one."""

import ctypes
import errno
import hashlib
import os
import tempfile
from pathlib import Path

from liteshield import resources
from liteshield.compiler.plan import Plan
from liteshield.compiler.plan_file import MAGIC, encode_plan
from liteshield.errors import LiteShieldError

_PROGRAMS = ("run", "runtime")
_FILES = {*_PROGRAMS, "plan", "digest"}
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def write_bundle(plan: Plan, directory: str | os.PathLike[str]) -> str:
    """Writes the bundle and returns its digest. `directory` may be missing, empty or an earlier bundle."""
    encoded = encode_plan(plan)
    try:
        target = Path(os.path.realpath(directory))
        if target.exists() and not _replaceable(target):
            hint = "choose a new or empty folder; nothing was changed"
            raise LiteShieldError(f"{os.fspath(directory)} exists and is not a bundle", hint)
        files = {
            "run": resources.native("launcher").read_bytes(),
            "runtime": resources.native("runtime").read_bytes(),
            "plan": encoded,
        }
        digest = hashlib.sha256(b"".join(files.values())).hexdigest()
        _publish(files | {"digest": f"{digest}\n".encode()}, target)
    except OSError as error:
        message = f"cannot write {os.fspath(directory)}: {error.strerror}"
        raise LiteShieldError(message, "the folder that holds the bundle must be writable") from error
    return digest


def _replaceable(target: Path) -> bool:
    if not target.is_dir():
        return False
    entries = list(target.iterdir())
    if not entries:
        return True
    if {entry.name for entry in entries} != _FILES or not all(entry.is_file() for entry in entries):
        return False
    with (target / "plan").open("rb") as plan:
        return plan.read(len(MAGIC)) == MAGIC


def _publish(files: dict[str, bytes], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".liteshield-", dir=target.parent) as scratch:
        staged = Path(scratch, "new")
        staged.mkdir()
        for name, content in files.items():
            mode = 0o777 if name in _PROGRAMS else 0o666
            with open(os.open(staged / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if target.exists() and any(target.iterdir()):
            _swap(staged, target)
        else:
            staged.rename(target)


def _swap(staged: Path, target: Path) -> None:
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2:
        if renameat2(_AT_FDCWD, bytes(staged), _AT_FDCWD, bytes(target), _RENAME_EXCHANGE) == 0:
            return
        if (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS):
            raise OSError(code, os.strerror(code))
    # NFS cannot exchange two names, so there the bundle is absent for a moment.
    previous = target.rename(staged.with_name("old"))
    try:
        staged.rename(target)
    except OSError:
        previous.rename(target)
        raise
