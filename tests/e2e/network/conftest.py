import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.web import World, write_certificates


@pytest.fixture
def world(native: Runner, programs: Programs, sources: Path, work: Path) -> World:
    write_certificates(work)
    return World(native.with_prefix("unshare", "-rnm", "python3", programs.copy(sources / "web_world.py")), work)


@pytest.fixture
def networked(world: World, sandbox: Sandbox) -> Callable[..., Runner]:
    """Takes the keys of `network`. The secret `token` is defined if a rule has headers."""

    def make(**network: Any) -> Runner:
        has_headers = any("headers" in rule for rule in network.get("http", ()))
        secrets = {"token": {"from_env": "TOKEN"}} if has_headers else {}
        return world.around(sandbox(network={"mode": "proxy", **network}, secrets=secrets))

    return make


@pytest.fixture
def exchange(programs: Programs, sources: Path) -> Callable[..., tuple[list[str], str]]:
    """Sends raw requests from a sandbox, and returns the responses and LiteShield's messages."""

    def send(runner: Runner, cases: list[Any]) -> tuple[list[str], str]:
        result = runner.run("python3", programs.copy(sources / "raw_requests.py"), text=json.dumps(cases))
        return json.loads(result.output), result.stderr

    return send
