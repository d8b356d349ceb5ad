"""The work that is measured. Each workload runs it once, checks it and returns a sample."""

from collections.abc import Callable
from dataclasses import dataclass

from ..platforms import Platform
from ..workspace import Workspace


@dataclass(frozen=True)
class Sample:
    value: float
    """In the row's unit."""
    cpu_seconds: float | None = None
    """For one of what the row counts: an operation, a run, a request, a packet or a gigabit."""
    fingerprint: str = ""
    """Of the output, which must be the same on every platform. Empty if the workload checks it by itself."""


Workload = Callable[[Platform, Workspace], Sample]
