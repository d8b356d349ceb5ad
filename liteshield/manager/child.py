"""A launcher that is this process's child, in a session of its own."""

import os
import select
import subprocess
from collections.abc import Collection, Mapping
from signal import SIGKILL
from typing import NamedTuple

from liteshield import resources
from liteshield.errors import LiteShieldError
from liteshield.system import kernel


class Streams(NamedTuple):
    stdin: int
    stdout: int
    stderr: int


def is_ready(fd: int, timeout: float | None, events: int = select.POLLIN) -> bool:
    poller = select.poll()
    poller.register(fd, events)
    return bool(poller.poll(None if timeout is None else timeout * 1000))


class Child:
    def __init__(
        self, encoded_plan: bytes, streams: Streams, environment: Mapping[bytes, bytes], descriptors: Collection[int]
    ) -> None:
        """`descriptors` are those that the plan names."""
        launcher = resources.native("launcher")
        try:
            with open(os.memfd_create("liteshield-plan"), "wb") as file:
                file.write(encoded_plan)
                file.flush()
                self._process = subprocess.Popen(
                    [launcher, "--plan-fd", str(file.fileno())],
                    stdin=streams.stdin,
                    stdout=streams.stdout,
                    stderr=streams.stderr,
                    env=environment,
                    pass_fds=(file.fileno(), *descriptors),
                    start_new_session=True,
                )
        except OSError as error:
            raise LiteShieldError(f"cannot start {launcher}: {error.strerror}", "run `liteshield doctor`") from error
        self.pid = self._process.pid
        self.exit_fd = os.pidfd_open(self.pid)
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
