"""Finds what the host lacks for a composition, before anything is started or stopped."""

import dataclasses
import time
from collections.abc import Mapping

from liteshield.compose.definition import Definition, clash
from liteshield.compose.settings import Settings
from liteshield.doctor.workload import check_workload
from liteshield.errors import LiteShieldError

_MAX_REPORTED = 10
# The sandboxes of a supervisor that was just killed take a moment to let go of their ports.
_PORT_ATTEMPTS = 20
_PORT_PAUSE = 0.05


def preflight(definitions: Mapping[str, Definition], running: Mapping[str, Definition], settings: Settings) -> None:
    """The ports of those that are `running` count as free. Raises `LiteShieldError`."""
    for definition in definitions.values():
        if definition.keys.healthcheck and definition.keys.healthcheck.command:
            raise LiteShieldError("a health check cannot run a command yet", "use `tcp`", definition.origin)
    held = [port for definition in running.values() for port, _ in definition.plan.publish]
    for _ in range(_PORT_ATTEMPTS):
        errors, only_ports = [], True
        for name, definition in definitions.items():
            wanted = tuple(each for each in definition.plan.publish if not any(clash(each[0], port) for port in held))
            for check in check_workload(dataclasses.replace(definition.plan, publish=wanted)):
                if check.status == "failed":
                    only_ports &= check.name.startswith("port")
                    errors.append(
                        LiteShieldError(f"{name}: {check.name}: {check.detail}", check.fix, definition.origin)
                    )
        if not errors:
            return
        if not only_ports:
            break
        time.sleep(_PORT_PAUSE)
    raise LiteShieldError(errors[0].message, errors[0].hint, errors[0].origin, errors[1:_MAX_REPORTED])
