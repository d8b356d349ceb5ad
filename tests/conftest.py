"""Fixtures that run the same command natively, from a bundle, or through the `liteshield` command.

Tests act as an ordinary user. Those marked `as_both_users` also run as root.
"""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from tests.sanitised.bundles import SanitisedBundles
from tests.support.bundles import Bundles, Sandbox, host_mount
from tests.support.identity import ORDINARY, Identity
from tests.support.installation import COMMAND, copy_installation
from tests.support.kvm import share_kvm_with_children, with_kvm
from tests.support.programs import Programs
from tests.support.runner import Comparison, Result, Runner
from tests.support.stage import Stage

ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/tmp", "LANG": "C.UTF-8"}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--network-mode", choices=("proxy", "switch", "stack"), default="proxy", help="for bundles that say proxy"
    )
    parser.addoption("--engine", choices=("host", "kvm"), help="for sandboxes that name none")
    parser.addoption("--sanitised", action="store_true", help="give every `sandbox` the sanitised services")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("engine") == "kvm":
        share_kvm_with_children()


@pytest.fixture(scope="session")
def stage() -> Iterator[Stage]:
    # Whatever the tests and the compilers create must be readable by the ordinary user.
    previous = os.umask(0o022)
    stage = Stage()
    yield stage
    stage.remove()
    os.umask(previous)


@pytest.fixture(scope="session")
def programs(stage: Stage) -> Programs:
    return Programs(stage.programs)


@pytest.fixture(scope="session")
def bundles(stage: Stage, pytestconfig: pytest.Config) -> Bundles:
    return Bundles(stage.bundles, pytestconfig.getoption("network_mode"))


@pytest.fixture(scope="session")
def sanitised_bundles(stage: Stage) -> SanitisedBundles:
    return SanitisedBundles(stage.root / "sanitised")


@pytest.fixture(scope="session")
def copied_command(stage: Stage) -> Path:
    return copy_installation(stage.root / "packages")


@pytest.fixture
def identity() -> Identity:
    return ORDINARY


@pytest.fixture
def work(stage: Stage, identity: Identity) -> Path:
    """An empty directory that `identity` owns."""
    return stage.reset_work(identity)


@pytest.fixture
def native(identity: Identity, work: Path) -> Runner:
    return Runner(identity, work, ENVIRONMENT)


@pytest.fixture
def sandbox(
    stage: Stage,
    bundles: Bundles,
    sanitised_bundles: SanitisedBundles,
    native: Runner,
    work: Path,
    pytestconfig: pytest.Config,
) -> Iterator[Sandbox]:
    """Makes runners that see what `native` sees: `base`, the built programs, and `work` at its own path.

    Mounts are added, or replace the one with the same path. `without` leaves one out.
    With `sanitised`, a sanitiser's report fails the test. Other keywords replace keys of the policy.
    """

    def make(*mounts: Mapping[str, Any], without: str = "", sanitised: bool = False, **keys: Any) -> Runner:
        standard = (host_mount(stage.programs, stage.programs), host_mount(work, work, "rw"))
        policy = {
            "version": 1,
            "extends": ["base"],
            "workdir": str(work),
            "environment": ENVIRONMENT,
            "filesystem": list(
                {mount["path"]: mount for mount in (*standard, *mounts) if mount["path"] != without}.values()
            ),
        }
        if engine := pytestconfig.getoption("engine"):
            policy["engine"] = engine
        if engine == "host" and "users" in keys:
            policy["capabilities"] = ["chown", "dac_override", "fowner", "kill", "setgid", "setuid"]
        policy |= keys
        launcher = bundles.launcher(policy)
        if sanitised or pytestconfig.getoption("sanitised"):
            launcher = sanitised_bundles.like(launcher)
        runner = native.with_prefix(launcher)
        return with_kvm(runner) if policy.get("engine") == "kvm" else runner

    yield make
    sanitised_bundles.assert_no_report()


@pytest.fixture
def cli(request: pytest.FixtureRequest, native: Runner, identity: Identity) -> Runner:
    """The `liteshield` command, started in `work`."""
    if identity.uid == os.geteuid():
        return native.with_prefix(COMMAND)
    script = request.getfixturevalue("copied_command")
    return native.with_prefix("/usr/bin/python3", script).with_environment(PYTHONPATH=str(script.parent))


@pytest.fixture
def same_as_native(stage: Stage, native: Runner, sandbox: Sandbox) -> Comparison:
    """Runs a command both ways, each in an empty `work`, and returns the result that the two must share."""

    def compare(*command: str | Path, **options: Any) -> Result:
        stage.reset_work(native.identity)
        expected = native.run(*command, **options)
        stage.reset_work(native.identity)
        observed = sandbox().run(*command, **options)
        assert observed.stderr == expected.stderr
        assert observed.stdout == expected.stdout
        assert observed.status == expected.status
        return observed

    return compare
