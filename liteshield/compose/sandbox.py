"""A launcher that is this process's child and ends with it."""

import ctypes
import os
import signal
import subprocess
from collections.abc import Mapping
from typing import NamedTuple

from liteshield import resources
from liteshield.compiler.plan import Plan
from liteshield.compiler.plan_file import encode_plan

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)


class Outcome(NamedTuple):
    exit: int
    reason: str


class Sandbox:
    def __init__(
        self, plan: Plan, stdin: int, stdout: int, stderr: int, environment: Mapping[bytes, bytes], events: int
    ) -> None:
        parent = os.getpid()

        def end_with_parent() -> None:
            _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            if os.getppid() != parent:
                os._exit(1)

        with open(os.memfd_create("liteshield-plan"), "wb") as file:
            file.write(encode_plan(plan, events))
            file.seek(0)
            self._process = subprocess.Popen(
                [resources.native("launcher"), "--plan-fd", str(file.fileno())],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                pass_fds=(file.fileno(), events),
                start_new_session=True,
                preexec_fn=end_with_parent,
            )
        self.pid = self._process.pid
        self.exit_fd = os.pidfd_open(self.pid)

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def close(self) -> Outcome:
        self._process.kill()
        code = self._process.wait()
        os.close(self.exit_fd)
        return Outcome(code if code >= 0 else 128 - code, "exit")
