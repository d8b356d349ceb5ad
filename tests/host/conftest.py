from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox
from tests.support.programs import Programs
from tests.support.runner import Runner


@pytest.fixture
def host(sandbox: Sandbox) -> Sandbox:
    """As `sandbox`, in the host engine."""

    def make(*mounts: Mapping[str, Any], **keys: Any) -> Runner:
        return sandbox(*mounts, engine="host", **keys)

    return make


@pytest.fixture
def attempt(programs: Programs) -> Path:
    return programs.c(Path(__file__).parent / "programs" / "attempt.c")
