"""Finds what the host lacks for a composition, before anything is started or stopped."""

import os
import time
from collections.abc import Iterator, Mapping

from liteshield.compiler.gateway_code import find_code
from liteshield.compiler.launching import CGROUP_LIMITS
from liteshield.compiler.plan import Limit
from liteshield.compose.definition import Definition, clash
from liteshield.compose.settings import Settings
from liteshield.doctor.limits import why_unenforceable
from liteshield.doctor.workload import check_port
from liteshield.errors import LiteShieldError
from liteshield.policy.values import PublishedPort

_MAX_REPORTED = 10
# The sandboxes of a supervisor that was just killed take a moment to let go of their ports.
_PORT_PATIENCE = 1.0
_PORT_PAUSE = 0.05


def preflight(definitions: Mapping[str, Definition], running: Mapping[str, Definition], settings: Settings) -> None:
    """The ports of those that are `running` count as free. Raises `LiteShieldError`."""
    held = [port for definition in running.values() for port, _ in definition.plan.host_ports]
    deadline = time.monotonic() + _PORT_PATIENCE
    errors = [
        error
        for definition in definitions.values()
        for error in (
            *_sources(definition),
            *_secrets(definition, settings),
            *_gateway(definition),
            *_ports(definition, held, deadline),
        )
    ]
    errors += _limits(definitions, running)
    if errors:
        raise LiteShieldError.together(errors[:_MAX_REPORTED])


def _limits(definitions: Mapping[str, Definition], running: Mapping[str, Definition]) -> Iterator[LiteShieldError]:
    """Each kind is tried once, at its highest, unless a workload has started with that much."""
    for kind in (*CGROUP_LIMITS, "nofile"):
        stated = _stated_limits(definitions, kind)
        highest = max(stated.values(), key=lambda limit: limit.amount, default=None)
        if highest is None or any(each.amount >= highest.amount for each in _stated_limits(running, kind).values()):
            continue
        if refusal := why_unenforceable(highest):
            names = [name for name, limit in stated.items() if kind != "nofile" or limit.amount == highest.amount]
            message = f"cannot enforce `resources.{kind}` of {', '.join(names)}: {refusal[0]}"
            yield LiteShieldError(message, refusal[1], highest.origin)


def _stated_limits(definitions: Mapping[str, Definition], kind: str) -> dict[str, Limit]:
    return {name: limit for name, each in definitions.items() for limit in each.plan.limits if limit.name == kind}


def _sources(definition: Definition) -> Iterator[LiteShieldError]:
    for mount in definition.plan.mounts:
        if mount.type in ("host", "overlay", "ext2", "plugin") and mount.data and not (mount.optional or mount.create):
            try:
                os.stat(mount.data)
            except OSError as error:
                message = f"{definition.name} cannot mount {mount.data}: {error.strerror}"
                yield LiteShieldError(message, "create it, correct `source` or set optional: true", mount.origin)
    for plugin in (plugin for plugin in definition.plan.plugins if not os.access(plugin.program, os.X_OK)):
        message = f"{definition.name} cannot execute the plugin {plugin.program}"
        yield LiteShieldError(message, "build it, or correct the mount's `program`", plugin.origin)


def _secrets(definition: Definition, settings: Settings) -> Iterator[LiteShieldError]:
    for secret in definition.plan.all_secrets:
        subject = f"the secret {secret.name} of {definition.name}"
        if secret.kind == "variable" and secret.source.encode() not in settings.environment:
            hint = "set it for `compose up`, whose environment holds until `down`"
            yield LiteShieldError(f"{subject} comes from {secret.source}, which is not set", hint, secret.origin)
        elif secret.kind == "file" and not (os.path.isfile(secret.source) and os.access(secret.source, os.R_OK)):
            message = f"{subject} comes from {secret.source}, which is not a readable file"
            yield LiteShieldError(message, "create it, or correct `file`", secret.origin)


def _gateway(definition: Definition) -> Iterator[LiteShieldError]:
    if gateway := definition.plan.gateway:
        try:
            find_code(gateway.origin)
        except LiteShieldError as error:
            yield error
    for rule in (rule for rule in definition.plan.request_rules if rule.ca and not os.path.isfile(rule.ca)):
        message = f"the `ca` of {definition.name} is {rule.ca}, which is not a file"
        yield LiteShieldError(message, "create it, or correct `ca`", rule.origin)


def _ports(definition: Definition, held: list[PublishedPort], deadline: float) -> Iterator[LiteShieldError]:
    for port, origin in definition.plan.host_ports:
        if any(clash(port, other) for other in held):
            continue
        while (check := check_port(port)).status == "failed" and time.monotonic() < deadline:
            time.sleep(_PORT_PAUSE)
        if check.status == "failed":
            message = f"{definition.name} cannot publish {port.host_endpoint}: {check.detail}"
            yield LiteShieldError(message, check.fix, origin)
