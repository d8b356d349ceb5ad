"""A source's own Git repository, on the host. No workload has written to it, since `apply` skips every .git.

The files beside it may be a workload's. So Git is always told where the repository is, and never finds one itself.
Hooks and the other settings that name a program are off, because those often lead into the working tree.
"""

import os
import shutil
import subprocess
from typing import NamedTuple

from liteshield.errors import LiteShieldError, failing_as

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_NOTHING_RUNS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never")
# Joining the tables of refs would delete files that the overlay's copy of the repository still names.
_ENVIRONMENT = {"LC_ALL": "C", "GIT_TEST_REFTABLE_AUTOCOMPACTION": "0"}


def find_git() -> str | None:
    """The system's, which a sandbox has too. The caller's PATH may lead into a source."""
    return shutil.which("git", path=_SYSTEM_PATH)


def reason_in(errors: bytes) -> str:
    """Git names a fault first, and then what failed because of it."""
    lines = errors.decode(errors="replace").replace("\n\t", " ").splitlines()
    faults = [line.partition(": ")[2] for line in lines if line.startswith(("error: ", "fatal: "))]
    return "; ".join(dict.fromkeys(faults[-3:] or lines[-1:]))[:1000] or "Git gave no reason"


class Repository(NamedTuple):
    path: str
    """Of its .git."""

    def other_owner(self) -> tuple[int, int] | None:
        """Root acts as this user, so that it obeys nobody else's settings and leaves no file of its own there."""
        status = os.stat(self.path)
        if status.st_uid == os.geteuid():
            return None
        if os.geteuid() != 0:
            message = f"{self.path} belongs to another user, with the ID {status.st_uid}"
            raise LiteShieldError(message, "use a repository of your own")
        return status.st_uid, status.st_gid

    def git(self, *words: str, given: bytes = b"", folder: str = "/") -> bytes:
        """Returns the command's output."""
        if not (program := find_git()):
            raise LiteShieldError(f"there is no git in {_SYSTEM_PATH}", "install Git")
        with failing_as(f"cannot use the repository {self.path}"):
            owner = self.other_owner()
            done = subprocess.run(
                [program, f"--git-dir={self.path}", *_NOTHING_RUNS, *words],
                input=given,
                capture_output=True,
                cwd=folder,
                env={**_ENVIRONMENT, **({} if owner else _homes())},
                user=owner[0] if owner else None,
                group=owner[1] if owner else None,
                extra_groups=[] if owner else None,
                check=False,
            )
        if done.returncode:
            raise LiteShieldError(f"cannot use the repository {self.path}: {reason_in(done.stderr)}")
        return done.stdout

    def text(self, *words: str) -> str:
        return os.fsdecode(self.git(*words)).removesuffix("\n")


def _homes() -> dict[str, str]:
    """Where the caller's settings are. GIT_INDEX_FILE and the like, as in a hook, are about another repository."""
    return {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}
