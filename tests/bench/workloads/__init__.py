"""The work that is measured. Each function runs it once, checks it and returns one number."""

from collections.abc import Callable

from ..platforms import Platform
from ..workspace import Workspace

Workload = Callable[[Platform, Workspace], float]
