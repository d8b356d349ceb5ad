"""Replaces this process with the launcher, so that no Python stays behind a sandbox."""

import fcntl
import os
import signal
from collections.abc import Mapping
from typing import NoReturn

from liteshield import resources
from liteshield.compiler.plan import Plan
from liteshield.compiler.plan_file import encode_plan
from liteshield.errors import LiteShieldError


def launch(plan: Plan, environment: Mapping[bytes, bytes], events: str | None = None) -> NoReturn:
    """Executes the launcher on `plan`. `environment` is the launcher's own; the workload's is in the plan.

    `events` names the file to which the launcher appends them.
    """
    if not plan.command:
        raise LiteShieldError("there is no command to run", "give one after --, or set `command` in the policy")
    encoded = encode_plan(plan, None if events is None else _open_events(events))
    launcher = resources.native("launcher")
    try:
        descriptor = _inheritable_file(encoded)
        # Python ignores these two as it starts, and an ignored signal would stay ignored in the workload.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.execve(launcher, [str(launcher), "--plan-fd", str(descriptor)], environment)
    except OSError as error:
        raise LiteShieldError(f"cannot start {launcher}: {error.strerror}", "run `liteshield doctor`") from error


def _open_events(path: str) -> int:
    try:
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOCTTY, 0o666), "wb") as file:
            return fcntl.fcntl(file, fcntl.F_DUPFD, 3)
    except OSError as error:
        hint = "give --events a file in a folder that exists and is writable"
        raise LiteShieldError(f"cannot write {path}: {error.strerror}", hint) from error


def _inheritable_file(content: bytes) -> int:
    with open(os.memfd_create("liteshield-plan"), "wb") as file:
        file.write(content)
        file.seek(0)
        # Never in the place of a standard stream that the caller left closed.
        return fcntl.fcntl(file, fcntl.F_DUPFD, 3)
