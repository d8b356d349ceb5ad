"""A launcher that is this process's child, in a session of its own."""

import os
import subprocess
from collections.abc import Collection, Mapping
from signal import SIGKILL
from typing import NamedTuple

from liteshield import resources
from liteshield.errors import failing_as
from liteshield.system import kernel
from liteshield.system.process import memory_file


class Streams(NamedTuple):
    stdin: int
    stdout: int
    stderr: int


class Child:
    def __init__(
        self, encoded_plan: bytes, streams: Streams, environment: Mapping[bytes, bytes], descriptors: Collection[int]
    ) -> None:
        """`descriptors` are those that the plan names."""
        launcher = resources.native("launcher")
        with (
            failing_as(f"cannot start {launcher}", "run `liteshield doctor`"),
            memory_file("liteshield-plan", encoded_plan) as plan,
        ):
            self._process = subprocess.Popen(
                [launcher, "--plan-fd", str(plan)],
                stdin=streams.stdin,
                stdout=streams.stdout,
                stderr=streams.stderr,
                env=environment,
                pass_fds=(plan, *descriptors),
                start_new_session=True,
            )
        self.pid = self._process.pid
        self.exit_fd = kernel.pidfd_open(self.pid)
        """Readable once the launcher has ended."""

    @property
    def is_closed(self) -> bool:
        return self._process.returncode is not None

    def signal(self, number: int, whole_job: bool = False) -> None:
        """The launcher passes it on, with `whole_job` to the workload's group as a terminal would. KILL ends all."""
        if self.is_closed:
            return
        if whole_job:
            kernel.queue_signal(self.exit_fd, number)
        else:
            os.kill(self.pid, number)

    def close(self) -> int:
        """Kills the sandbox if it still runs, and returns the exit code as a shell would."""
        if not self.is_closed:
            self.signal(SIGKILL)
            self._process.wait()
            os.close(self.exit_fd)
        code = self._process.returncode
        return code if code >= 0 else 128 - code
