"""What commands and a manager say to each other: one request, then notices, each a line of JSON."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from liteshield.errors import LiteShieldError, Origin, quoted, suggestion

_LATER_COMMANDS = {"metrics": 2, "run": 2, "start": 2, "stop": 2}

Message: TypeAlias = dict[str, Any]
Phase = Literal["waiting", "running", "restarting", "stopping", "exited"]
Health = Literal["none", "starting", "healthy", "unhealthy"]


@dataclass(frozen=True)
class Status:
    name: str
    """The workload's, with a number if it has several replicas."""
    workload: str
    state: Phase
    health: Health
    pid: int | None
    restarts: int
    exit_code: int | None
    """Of the last run that ended."""
    reason: str | None
    """Why it ended, as `--report` says."""
    limits: tuple[str, ...]
    """The limits that it met."""
    ports: list[str]
    ready: bool
    """It runs and passes its check, if it has one, or it has finished with 0."""
    stopped: bool
    """It has ended because it was asked to."""
    stop_timeout: float


class WorkloadError(LiteShieldError):
    """A workload did not become ready. `evidence` is titled lines: what it and its health check last wrote."""

    def __init__(self, message: str, hint: str, origin: Origin | None, evidence: dict[str, list[str]]) -> None:
        super().__init__(message, hint, origin)
        self.evidence = evidence


def unknown_workload(name: str, known: Iterable[str]) -> LiteShieldError:
    hint = suggestion(name, known) or "`compose ps` lists the workloads"
    return LiteShieldError(f"no workload is named {quoted(name)}", hint)


def version_of(command: str) -> int:
    """What a request states. A manager that is older than the command then says so, and does not just hang up."""
    return _LATER_COMMANDS.get(command, 1)


def encode(message: Message) -> bytes:
    return json.dumps(message).encode() + b"\n"


def error_notice(error: LiteShieldError) -> Message:
    return {
        "kind": "error",
        "message": error.message,
        "hint": error.hint,
        "origin": error.origin,
        "further": [error_notice(each) for each in error.further],
        "evidence": error.evidence if isinstance(error, WorkloadError) else None,
    }


def error_from(notice: Message) -> LiteShieldError:
    origin = Origin(*notice["origin"]) if notice["origin"] else None
    if notice["evidence"] is not None:
        return WorkloadError(notice["message"], notice["hint"], origin, notice["evidence"])
    return LiteShieldError(notice["message"], notice["hint"], origin, [error_from(each) for each in notice["further"]])
