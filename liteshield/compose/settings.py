"""What `up` was started with. It holds until `down`."""

from collections.abc import Mapping
from dataclasses import dataclass

from liteshield.compose.state import State


@dataclass(frozen=True)
class Settings:
    name: str
    state: State
    environment: Mapping[bytes, bytes]
    """The launchers' own, from which `from_env` secrets are read."""
    audit: bool = False
    events: str | None = None
