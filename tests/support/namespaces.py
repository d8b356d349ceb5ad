"""Hosts with and without user namespaces."""

from dataclasses import replace
from pathlib import Path

import pytest

from liteshield.layers import lacks_namespaces
from liteshield.system import landlock
from tests.support.programs import Programs
from tests.support.runner import Runner

LANDLOCK_WITH_SCOPES = 6


def require_scopes() -> None:
    if landlock.version() < LANDLOCK_WITH_SCOPES:
        pytest.skip("the host lacks Landlock's scopes, of Linux 6.12")


def require_namespaces() -> None:
    if lacks_namespaces():
        pytest.skip("the host refuses user namespaces")


def without_namespaces(runner: Runner, programs: Programs) -> Runner:
    require_scopes()
    return replace(runner, prefix=(programs.c(Path(__file__).with_name("no_namespaces.c")), *runner.prefix))
