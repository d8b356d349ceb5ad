"""What a run may be told besides its policy files."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Each is the flag of that name, and is spelt as on the command line. A sequence holds a flag's repeats."""

    policies: Sequence[str] = ()
    """-p. Without any it is `base`."""
    command: Sequence[str] = ()
    engine: str | None = None
    image: str | None = None
    entrypoint: str | None = None
    mounts: Sequence[str] = ()
    """-v"""
    hide: Sequence[str] = ()
    env: Sequence[str] = ()
    env_files: Sequence[str] = ()
    workdir: str | None = None
    user: str | None = None
    publish: Sequence[str] = ()
    allow: Sequence[str] = ()
    memory: str | int | None = None
    cpus: str | float | None = None
    pids: str | int | None = None
    timeout: str | float | None = None
    ceilings: Sequence[str] = ()
    audit: bool = False
    events: str | None = None
    """It makes the host engine name refused writes. Whoever launches the plan opens the file."""
    report: str | None = None
    host_user: str | None = None
    changes: str | None = None
    resume: bool = False
    trace: bool = False
    quiet: bool = False
    pass_fds: Sequence[int] = ()
    """Whoever launches the plan lets the launcher inherit them."""
