"""Writes a composition with `extends` and the defaults worked in. What it writes reads back as the same."""

import json
import textwrap
from collections.abc import Iterator

from liteshield.policy.command import plain_command
from liteshield.policy.composition import Composition
from liteshield.policy.composition_models import Healthcheck, WorkloadPolicy
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.writer import render_policy
from liteshield.profile.restate import restate


def render_composition(composition: Composition) -> str:
    metrics = f'metrics: "{composition.metrics.endpoint}"\n' if composition.metrics else ""
    parts = [f'version: 1\nname: "{composition.name}"\n{metrics}workloads:\n']
    for name, workload in composition.workloads.items():
        policy = render_policy(restate(workload.policy, [], MergedPolicy(), "/", ())).removeprefix("version: 1\n")
        lifecycle = "".join(f"{key}: {value}\n" for key, value in lifecycle_values(workload.keys).items())
        parts.append(f'  "{name}":\n' + textwrap.indent(policy + lifecycle, "    "))
    return "".join(parts)


def lifecycle_values(keys: WorkloadPolicy) -> dict[str, str]:
    """The keys that are no policy's, each as a line of YAML."""
    return dict(_lifecycle(keys))


def _lifecycle(keys: WorkloadPolicy) -> Iterator[tuple[str, str]]:
    if keys.job:
        yield "job", "true"
    if keys.replicas > 1:
        yield "replicas", str(keys.replicas)
    if keys.env_file:
        yield "env_file", json.dumps(keys.env_file, ensure_ascii=False)
    yield "depends_on", json.dumps(sorted(set(keys.depends_on)))
    if keys.healthcheck:
        yield "healthcheck", json.dumps(dict(_check(keys.healthcheck)))
    yield "restart", json.dumps(keys.restart)
    yield "stop_signal", keys.stop_signal.name.removeprefix("SIG")
    yield "stop_timeout", _seconds(keys.stop_timeout)


def _check(check: Healthcheck) -> Iterator[tuple[str, object]]:
    if check.command:
        yield "command", plain_command(check.command)
    elif check.http:
        yield "http", str(check.http)
    else:
        yield "tcp", check.tcp
    yield "interval", _seconds(check.interval)
    if check.max_interval:
        yield "max_interval", _seconds(check.max_interval)
    yield "timeout", _seconds(check.timeout)
    yield "start_period", _seconds(check.start_period)
    yield "retries", check.retries
    if check.restart:
        yield "restart", True


def _seconds(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".") + "s"
