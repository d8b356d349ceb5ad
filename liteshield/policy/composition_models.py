"""What a composition file may say: workloads, each a policy with the keys that say how it is kept running."""

from typing import Literal, Self

from pydantic import Field, model_validator

from liteshield.policy import values
from liteshield.policy.models import Command, Policy, Section

Restart = Literal["no", "on-failure", "always"]

_LONGEST_PAUSE = "30s"


class Healthcheck(Section):
    """How to tell that the workload serves. The first check runs at once."""

    command: Command | None = Field(None, description="Runs beside the workload; 0 is healthy")
    tcp: values.Port | None = Field(None, description="A port on the workload's loopback that must accept a connection")
    http: values.HttpCheck | None = Field(None, description="PORT[/PATH] there, where a GET must give 2xx or 3xx")
    interval: values.Interval = Field(1.0, description="The pause between checks")
    max_interval: values.Interval | None = Field(
        None, description="What the pause doubles to while checks pass; 30s by default, unless `interval` is set"
    )
    timeout: values.Interval = Field(10.0, description="How long one check may take")
    retries: values.Retries = Field(30, description="How many failures in a row make the workload unhealthy")
    start_period: values.Duration = Field(0.0, description="How long after a start failures do not count")
    restart: bool = Field(False, description="Whether an unhealthy workload is stopped and started again")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if [self.command, self.tcp, self.http].count(None) != 2 or self.command == ():
            hint = "write it as in `{http: 8000/health}`, `{tcp: 6379}` or `{command: [redis-cli, -e, ping]}`"
            raise ValueError('a health check takes one of "command", "tcp" and "http"', hint)
        if self.longest_pause < self.interval:
            raise ValueError('"max_interval" is shorter than "interval"', "raise it, or leave it out")
        return self

    @model_validator(mode="before")
    @classmethod
    def _default_max_interval(cls, stated: object) -> object:
        """A stated `interval` is kept to."""
        if isinstance(stated, dict) and "max_interval" not in stated and "interval" not in stated:
            return {**stated, "max_interval": _LONGEST_PAUSE}
        return stated

    @property
    def longest_pause(self) -> float:
        return self.max_interval or self.interval


class WorkloadPolicy(Policy):
    """A policy, and how its workload is kept running."""

    version: values.Version = Field(1, description="The policy format; the composition's by default")
    depends_on: tuple[values.WorkloadName, ...] = Field(
        (), description="Workloads that must be healthy before this starts"
    )
    job: bool = Field(False, description="Whether it runs to its end, and is ready once it has exited with 0")
    replicas: values.Replicas = Field(1, description="How many sandboxes share its name and its published ports")
    env_file: tuple[values.HostPath, ...] = Field((), description="Files of variables; `environment` overrides them")
    healthcheck: Healthcheck | None = Field(None, description="Without one, a workload is ready once it runs")
    restart: Restart = Field("no", description="When a workload that has ended starts again")
    stop_signal: values.Signal = Field("TERM", validate_default=True, description="What asks the workload to end")
    stop_timeout: values.Duration = Field(10.0, description="How long it may take to end before it is killed")


class CompositionFile(Section):
    """A LiteShield composition."""

    version: values.Version = Field(description="The composition format")
    name: values.Name | None = Field(None, description="What the composition is called; its folder's name by default")
    metrics: values.Listen | None = Field(None, description="[HOST_IP:]PORT, where Prometheus finds /metrics")
    workloads: dict[values.WorkloadName, WorkloadPolicy] = Field(description="Each is a policy, with a few more keys")
