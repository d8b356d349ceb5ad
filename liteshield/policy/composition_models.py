"""What a composition file may say: workloads, each a policy with the keys that say how it is kept running."""

import re
import signal
from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, PlainValidator, WithJsonSchema, model_validator

from liteshield.errors import quoted, suggestion
from liteshield.policy import values
from liteshield.policy.models import Policy, Section

Restart = Literal["no", "on-failure", "always"]

NAME = r"[a-z0-9](?:[a-z0-9_-]{0,61}[a-z0-9])?"
SIGNALS = ("TERM", "INT", "QUIT", "HUP", "USR1", "USR2", "WINCH", "ALRM", "ABRT", "CONT", "PWR", "KILL")
"""KILL, and those that the launcher passes on to a workload."""

_SPAN = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|s|m|h)"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_SHORTEST_INTERVAL = 0.01


def parse_name(text: str) -> str:
    """Names become host names, file names and unit names. Raises `ValueError(message, hint)`."""
    if not re.fullmatch(NAME, text):
        hint = 'use up to 63 lower-case letters and digits, with "-" and "_" between them'
        raise ValueError(f"{quoted(text)} is not a name", hint)
    return text


def parse_signal(text: str) -> signal.Signals:
    """Raises `ValueError(message, hint)`."""
    known = {spelling: signal.Signals[f"SIG{name}"] for name in SIGNALS for spelling in (name, f"SIG{name}")}
    known |= {str(number.value): number for number in known.values()}
    if text.upper() not in known:
        close = suggestion(text.upper().removeprefix("SIG"), map(str.lower, SIGNALS))
        hint = re.sub('".*"', lambda word: word[0].upper(), close) or f"use one of {', '.join(SIGNALS)}"
        raise ValueError(f"{quoted(text)} is not a signal that a workload can be sent", hint)
    return known[text.upper()]


def _workload_name(text: str) -> str:
    if parse_name(text) in ("host", "localhost") or text.isdigit():
        raise ValueError(f"a workload cannot be named {quoted(text)}", "network.allow would take it for an address")
    return text


def _span(text: str) -> float:
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", text):
        return float(text)
    if not re.fullmatch(f"(?:{_SPAN} ?)+", text):
        raise ValueError(f"{quoted(text)} is not a duration", "write a number and ms, s, m or h, as in 500ms or 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, text))


def _interval(text: str) -> float:
    if (seconds := _span(text)) < _SHORTEST_INTERVAL:
        raise ValueError(f"{quoted(text)} is too short", "use 10ms or more")
    return seconds


def _whole(what: str, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch("[0-9]{1,9}", text) or not 0 < int(text) <= highest:
            raise ValueError(f"{quoted(text)} is not {what}", f"write a whole number from 1 to {highest}")
        return int(text)

    return parse


def _checked(parse: Callable[[str], object]) -> PlainValidator:
    return values._from_text(parse)


_NAME_SCHEMA = WithJsonSchema({"type": "string", "pattern": f"^{NAME}$"})
_SPAN_SCHEMA = WithJsonSchema({"type": ["string", "number"], "pattern": f"^(?:{_SPAN} ?)+$|^[0-9.]+$"})

Name = Annotated[str, _checked(parse_name), _NAME_SCHEMA]
WorkloadName = Annotated[str, _checked(_workload_name), _NAME_SCHEMA]
_Signal = Annotated[signal.Signals, _checked(parse_signal), WithJsonSchema({"type": ["string", "integer"]})]
_Span = Annotated[float, _checked(_span), _SPAN_SCHEMA]
_Interval = Annotated[float, _checked(_interval), _SPAN_SCHEMA]
_Port = Annotated[int, _checked(_whole("a port", 65535)), WithJsonSchema({"type": "integer", "minimum": 1})]
_Count = Annotated[int, _checked(_whole("a count", 1_000_000)), WithJsonSchema({"type": "integer", "minimum": 1})]


class Healthcheck(Section):
    """How to tell that the workload serves. The first check runs at once."""

    command: tuple[values.Word, ...] | None = Field(None, description="Runs beside the workload; 0 is healthy")
    tcp: _Port | None = Field(None, description="A port on the workload's loopback that must accept a connection")
    interval: _Interval = Field(1.0, description="The pause between checks")
    timeout: _Interval = Field(10.0, description="How long one check may take")
    retries: _Count = Field(30, description="How many failures in a row make the workload unhealthy")
    start_period: _Span = Field(0.0, description="How long after a start failures do not count")

    @model_validator(mode="after")
    def _has_one_check(self) -> Self:
        if (self.command is None) == (self.tcp is None) or self.command == ():
            hint = "write it as in `healthcheck: {command: [redis-cli, -e, ping]}` or `healthcheck: {tcp: 6379}`"
            raise ValueError('a health check takes either "command" or "tcp"', hint)
        return self


class WorkloadPolicy(Policy):
    """A policy, and how its workload is kept running."""

    version: values.Version = Field(1, description="The policy format; the composition's by default")
    depends_on: tuple[WorkloadName, ...] = Field((), description="Workloads that must be healthy before this starts")
    healthcheck: Healthcheck | None = Field(None, description="Without one, a workload is ready once it runs")
    restart: Restart = Field("no", description="When a workload that has ended starts again")
    stop_signal: _Signal = Field("TERM", validate_default=True, description="What asks the workload to end")
    stop_timeout: _Span = Field(10.0, description="How long it may take to end before it is killed")


class CompositionFile(Section):
    """A LiteShield composition."""

    version: values.Version = Field(description="The composition format")
    name: Name | None = Field(None, description="What the composition is called; its folder's name by default")
    workloads: dict[WorkloadName, WorkloadPolicy] = Field(description="Each is a policy, with a few more keys")
