"""No sandbox, but `liteshield profile record` watching with bcc.

The cost is mostly the kernel's syscall tracepoint, which is on for every process of the host, the client included. On
the two-vCPU AMD EPYC of docs/performance.md it added about 180 ns to each call with an empty program, and the
recorder's program added about 55 ns more.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import BenchError
from .liteshield import EXECUTABLE, LiteShield


class Recording:
    name = LiteShield.name

    def __init__(self, policy: Path) -> None:
        self._policy = policy

    def describe(self) -> str:
        return "no sandbox, under `profile record --tracer bcc`. Its probes also see the client's syscalls."

    @contextmanager
    def prepare(self, command: Sequence[str], *ports: int, udp: bool = False) -> Iterator[list[str]]:
        yield [str(EXECUTABLE), "profile", "record", "--tracer", "bcc", "-o", str(self._policy), "--", *command]
        recorded = self._policy.read_text()
        self._policy.unlink()
        if "events were lost" in recorded or any(f":{port}:{port}" not in recorded for port in ports):
            raise BenchError(f"the recording is incomplete:\n{recorded}")
