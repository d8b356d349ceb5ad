from collections.abc import Callable
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from liteshield import LiteShieldError, Plan, compile_policy, load_policy

# The same examples on every run, and no deadlines, so that a busy machine cannot fail a test.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def save(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Callable[..., str]:
    """Saves a policy in a fresh current directory and returns its name. Text gets `version: 1` as its first line."""
    monkeypatch.chdir(tmp_path)

    def save(body: str | bytes, name: str = "p.yaml") -> str:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(body if isinstance(body, bytes) else f"version: 1\n{body}\n".encode())
        return name

    return save


@pytest.fixture
def plan_of(save) -> Callable[[str | bytes], Plan]:
    return lambda body: compile_policy(load_policy(save(body)))


@pytest.fixture
def error_of(plan_of) -> Callable[[str | bytes], str]:
    def error_of(body: str | bytes) -> str:
        with pytest.raises(LiteShieldError) as caught:
            plan_of(body)
        return str(caught.value)

    return error_of
