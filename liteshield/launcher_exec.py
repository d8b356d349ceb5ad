"""The last steps before the launcher. Failures are `OSError`."""

import fcntl
import os
import signal
from collections.abc import Mapping
from typing import NoReturn

from liteshield.system import kernel


def caller_environment() -> dict[bytes, bytes]:
    """The environment that this process was given. Under the C locale, Python adds LC_CTYPE to its own."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    # Reversed, because getenv finds the first of two entries with one name.
    return {name: value for name, equals, value in reversed(entries) if name and equals}


def execute(launcher: str, plan: bytes, environment: Mapping[bytes, bytes]) -> NoReturn:
    with open(kernel.memfd_create("liteshield-plan"), "wb") as file:
        file.write(plan)
        file.seek(0)
        # Inheritable, and never in the place of a standard stream that the caller left closed.
        descriptor = fcntl.fcntl(file, fcntl.F_DUPFD, 3)
    # Python ignores these two as it starts, and an ignored signal would stay ignored in the workload.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execve(launcher, [launcher, "--plan-fd", str(descriptor)], environment)
    finally:
        os.close(descriptor)
