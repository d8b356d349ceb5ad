"""The rows of the table. A new row is a function in workloads/ and a line here."""

from dataclasses import dataclass

from .platforms.gvisor import GVisor
from .platforms.native import Native
from .targets import Target
from .workloads import Workload
from .workloads.idle import idle_nanoseconds_per_second
from .workloads.redis import gets_per_second
from .workloads.startup import start_milliseconds
from .workloads.syscalls import syscall_loop


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    workload: Workload
    target: Target | None = None


ROWS = (
    Row("getpid", "ns", syscall_loop("getpid"), Target("below", 1, Native.name)),
    Row("pread-1", "ns", syscall_loop("pread-1"), Target("at most", 1.3, Native.name)),
    Row("pread-4k", "ns", syscall_loop("pread-4k"), Target("at most", 1.3, Native.name)),
    Row("stat", "ns", syscall_loop("stat")),
    Row("open-close", "ns", syscall_loop("open-close")),
    Row("fork-exec", "ns", syscall_loop("fork-exec")),
    Row("pipe", "ns", syscall_loop("pipe")),
    Row("redis-get", "req/s", gets_per_second, Target("at least", 2, GVisor.name)),
    Row("start", "ms", start_milliseconds, Target("at most", 0.2, GVisor.name)),
    Row("idle-cpu", "ns/s", idle_nanoseconds_per_second, Target("at most", 0)),
)

RECORDING_ROWS = (Row("redis-get", "req/s", gets_per_second, Target("at least", 0.85, Native.name)),)
