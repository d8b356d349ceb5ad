"""Sandboxes whose working directory is on one kind of mount or another."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.runner import Runner
from tests.support.stage import Stage


@pytest.fixture
def guest(backend: str, stage: Stage, native: Runner, sandbox: Sandbox, request: pytest.FixtureRequest) -> Runner:
    """`work` is on `backend`. "native" is no sandbox at all, which shows that a test asks only what Linux does."""
    work = str(stage.work)
    overlay = {"path": work, "type": "overlay", "source": work}
    match backend:
        case "native":
            return native
        case "mount":
            return sandbox()
        case "tmpfs":
            return sandbox({"path": work, "type": "tmpfs"})
        case "overlay":
            return sandbox(overlay)
    assert backend == "changes"
    home = Path(tempfile.mkdtemp(dir=stage.root))
    os.chown(home, native.identity.uid, native.identity.gid)
    policy = Path(sandbox(overlay).prefix[-1]).parent.with_name("policy.yaml")
    cli: Runner = request.getfixturevalue("cli")
    return cli.with_prefix("run", "-p", policy, "--changes", home / "changes", "--")
