"""What `up` was started with. It holds until `down`."""

from collections.abc import Mapping
from dataclasses import dataclass

from liteshield.compiler.plan import HostUser
from liteshield.compose.state import State
from liteshield.policy.composition import Metrics


@dataclass(frozen=True)
class Settings:
    name: str
    state: State
    environment: Mapping[bytes, bytes]
    """The launchers' own, from which `from_env` secrets are read."""
    audit: bool = False
    events: str | None = None
    host_user: HostUser | None = None
    folder: str = ""
    """Where the composition's file is."""
    metrics: Metrics | None = None
    """At the start: `reload` can change it."""

    @property
    def options(self) -> dict[str, object]:
        """Those that decide what the workloads may do."""
        return {"--audit": self.audit, "--host-user": self.host_user and self.host_user.uid}
