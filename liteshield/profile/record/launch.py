"""How the recorded command is started."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from liteshield.errors import LiteShieldError, quoted
from liteshield.profile.record.mounts import is_text
from liteshield.system import kernel

LOW_PORTS = "CAP_NET_BIND_SERVICE"


class Account(NamedTuple):
    user: str
    """As a policy states it."""
    uid: int
    gid: int
    groups: tuple[int, ...]
    binds_low_ports: bool

    def assume(self) -> None:
        if os.geteuid() != 0:
            return
        os.setgroups(self.groups)
        os.setgid(self.gid)
        if self.binds_low_ports:
            kernel.become_user_with(self.uid, LOW_PORTS)
        else:
            os.setuid(self.uid)


class Bind(NamedTuple):
    source: str
    path: str
    is_writable: bool


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    environment: Mapping[str, str]
    workdir: str
    kept: frozenset[str] = frozenset()
    """The variables that the policy holds whether or not the workload seems to read them."""
    account: Account | None = None
    """Without one, the command runs as the caller."""
    own_folders: tuple[str, ...] = ()
    """Writable whether or not the workload writes there."""
    is_service: bool = False
    """Whether the main process alone is asked to stop, and ends the others itself."""
    executes_itself: bool = False
    """Whether that is how it reloads."""
    unit: str = ""
    umask: str | None = None
    binds: tuple[Bind, ...] = ()
    """What the unit shows at further paths. Only the policy has them."""

    def with_variables(self, variables: Mapping[str, str]) -> Self:
        return replace(self, environment={**self.environment, **variables}, kept=self.kept.union(variables))


def stated_variables(texts: Sequence[str], caller: Mapping[str, str]) -> dict[str, str]:
    """Those of `-e K[=V]`."""
    variables = {}
    for name, equals, value in (text.partition("=") for text in texts):
        if not name:
            raise LiteShieldError("-e names no variable", "write -e NAME or -e NAME=VALUE")
        if not equals and name not in caller:
            raise LiteShieldError(f"the variable {quoted(name)} is not set", "export it, or write -e NAME=VALUE")
        variables[name] = value if equals else caller[name]
        if not is_text(name + variables[name]):
            raise LiteShieldError(f"the variable {quoted(name)} is not UTF-8, so a policy cannot hold it", "change it")
    return variables
