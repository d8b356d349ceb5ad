"""What a composition file may say: workloads, each a policy with the keys that say how it is kept running."""

from typing import Literal, Self

from pydantic import Field, model_validator

from liteshield.policy import values
from liteshield.policy.models import Command, Policy
from liteshield.policy.section import Section

Restart = Literal["no", "on-failure", "always"]

_LONGEST_PAUSE = "30s"


class Healthcheck(Section):
    """How to tell that the workload serves. The first check runs at once."""

    command: Command | None = Field(
        None, description="A command, as a list, that exits with 0 if the workload is healthy."
    )
    tcp: values.Port | None = Field(
        None, description="In place of `command`, a port on the workload's loopback that must accept a connection."
    )
    http: values.HttpCheck | None = Field(
        None,
        description="In place of those, `PORT[/PATH]`, as in `8000/health`. A GET must give a status of 200 to 399, "
        "and no redirection is followed.",
    )
    interval: values.Interval = Field(1.0, description="The pause between checks. The first one runs at once.")
    max_interval: values.Interval | None = Field(
        None,
        description="While checks pass, the pause doubles up to this, and one failure sets it back. The default is "
        "`30s`, or `interval` if you state that.",
    )
    timeout: values.Interval = Field(10.0, description="A check that takes longer fails.")
    retries: values.Retries = Field(30, description="This many failures in a row make the workload unhealthy.")
    start_period: values.Duration = Field(
        0.0, description="Until the first success, failures in this time after a start do not count."
    )
    restart: bool = Field(False, description="Restarts an unhealthy workload, whatever its own `restart` says.")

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

    version: values.Version = Field(1, description="The policy format. The default is the composition's.")
    depends_on: tuple[values.WorkloadName, ...] = Field(
        (), description="Workloads that must be ready before this one starts. It stops before they do."
    )
    job: bool = Field(
        False, description="Marks a workload that runs to its end, and is ready once it has exited with 0."
    )
    replicas: values.Replicas = Field(
        1, description="How many sandboxes, up to 100, share its name and its published ports."
    )
    env_file: tuple[values.HostPath, ...] = Field(
        (),
        description="Files of variables, each with a value. A later file overrides an earlier one, and "
        "`environment` overrides all. `compose config` prints the values, so keep passwords in `secrets`.",
    )
    healthcheck: Healthcheck | None = Field(
        None, description="How to tell that the workload serves. Without one it is ready once its sandbox is set up."
    )
    restart: Restart = Field(
        "no",
        description="`on-failure` restarts it after any exit code but 0, and `always` after any. The pause doubles "
        "from 0.1 s to 30 s, and a run of 10 s sets it back.",
    )
    stop_signal: values.Signal = Field(
        "TERM",
        validate_default=True,
        description="The signal that asks it to end: `TERM`, `INT`, `QUIT`, `HUP`, `USR1`, `USR2`, `WINCH`, `ALRM`, "
        "`ABRT`, `CONT`, `PWR` or `KILL`.",
    )
    stop_timeout: values.Duration = Field(10.0, description="How long it may take to end before it is killed.")


class CompositionFile(Section):
    """A LiteShield composition."""

    version: values.Version = Field(description="The format, which is `1`.")
    name: values.Name | None = Field(
        None, description="Names the state directory and the systemd unit. The default is made from the folder's name."
    )
    metrics: values.Listen | None = Field(
        None, description="Serves metrics for Prometheus at `[HOST_IP:]PORT`. The address is `127.0.0.1` by default."
    )
    workloads: dict[values.WorkloadName, WorkloadPolicy] = Field(
        description="Up to 1,000 workloads, by name. Each is a policy with a few more keys."
    )
