"""Runs one health check."""

import asyncio
from pathlib import Path
from typing import NamedTuple

from liteshield.doors import knock
from liteshield.policy.composition_models import Healthcheck


class Failure(NamedTuple):
    cause: str
    output: tuple[str, ...] = ()


async def check_health(check: Healthcheck, name: str, doors: Path) -> Failure | None:
    assert check.tcp
    try:
        await asyncio.to_thread(knock, doors, name, check.tcp, check.timeout)
    except TimeoutError:
        return Failure(f"got no answer from port {check.tcp} in {check.timeout:g} s")
    except OSError as error:
        return Failure(f"failed: {error.strerror}")
    return None
