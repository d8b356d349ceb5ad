"""What a new definition means for a workload that is up. What can apply to its running sandboxes is applied here."""

import contextlib
import dataclasses
from typing import NamedTuple

from liteshield.compose.definition import Definition
from liteshield.compose.member import Member
from liteshield.compose.replicas import Replicas
from liteshield.compose.settings import Settings
from liteshield.manager.updates import RestartNeeded


class Revision(NamedTuple):
    action: str = ""
    """For the user."""
    takes_starts_or_stops: bool = False
    stale: tuple[Member, ...] = ()


def revise(workload: Replicas, definition: Definition, settings: Settings) -> Revision:
    if workload.is_paused:
        return Revision("updated, and left stopped" if _differ(workload.definition, definition) else "")
    earlier = [member.definition for member in workload.members]
    causes = {
        member: cause for member in workload.members if (cause := _update(member, workload, definition, settings))
    }
    ended = tuple(member for member in workload.members if not member.is_active and member not in causes)
    if causes:
        return Revision(f"restarted, because {next(iter(causes.values()))}", True, (*causes, *ended))
    if len(earlier) != definition.keys.replicas:
        return Revision(f"scaled from {len(earlier)} to {definition.keys.replicas}", True, ended)
    if any(_differ(each, definition) for each in earlier):
        return Revision("updated without a restart")
    return Revision()


def _differ(one: Definition, other: Definition) -> bool:
    return (one.meaning, one.lifecycle) != (other.meaning, other.lifecycle)


def _update(member: Member, workload: Replicas, definition: Definition, settings: Settings) -> str | None:
    """Applies the definition's policy to the running sandbox, or says why that takes a restart."""
    sandbox, earlier = member.sandbox, member.definition
    if member.is_stopping or (workload.has_failed and not member.is_ready()):
        return "its last start failed"
    if earlier.keys.job != definition.keys.job:
        return "`job` changes"
    if sandbox and sandbox.secrets_changed(settings.environment):
        return "a secret has another value"
    if earlier.meaning != definition.meaning:
        if sandbox is None:
            return "its policy changes"
        try:
            sandbox.update(definition.plan)
        except RestartNeeded as obstacle:
            return str(obstacle)
        # At once: if it ends while others are still being stopped, it must not come back under the old policy.
        member.definition = dataclasses.replace(earlier, plan=definition.plan, meaning=definition.meaning)
    elif sandbox:
        # So that denials cite the lines as they are now. Only an audit needs to know of all other workloads.
        peer_socket = definition.plan.peer_socket if settings.audit else sandbox.plan.peer_socket
        with contextlib.suppress(RestartNeeded):
            sandbox.update(dataclasses.replace(definition.plan, peer_socket=peer_socket))
    return None
