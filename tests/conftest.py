"""Fixtures that run the same command natively, from a bundle, or through the `liteshield` command.

Tests act as an ordinary user. Those marked `as_both_users` also run as root.
"""

import os
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytest

from tests.sanitised.bundles import SanitisedBundles
from tests.support import settings
from tests.support.bundles import Bundles, Sandbox, host_mount
from tests.support.features import features_of
from tests.support.identity import ORDINARY, Identity
from tests.support.installation import COMMAND, copy_installation
from tests.support.kvm import kvm_for_children, with_kvm
from tests.support.namespaces import require_namespaces, without_namespaces
from tests.support.programs import Programs
from tests.support.runner import Comparison, Result, Runner
from tests.support.settings import Setting
from tests.support.stage import Stage

pytest_plugins = ["tests.support.skips"]

ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/tmp", "LANG": "C.UTF-8"}


# These take longest, so they start first and the short files fill the workers' last minutes.
FIRST = ("fleet", "cgroup2", "amd_v", "fuzz", "packaging", "conformance", "containers", "faults", "compose")


def pytest_sessionstart() -> None:
    # A shell starts its background jobs with SIGINT ignored, which the programs under test would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("needs_namespaces"):
        require_namespaces()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    settings.parametrise(metafunc)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    config.hook.pytest_deselected(items=[item for item in items if settings.is_left_out(item)])
    items[:] = [item for item in items if not settings.is_left_out(item)]
    for item in items:
        for feature in set(features_of(item)):
            item.add_marker(feature)
    ranks = {folder: rank for rank, folder in enumerate(FIRST)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(FIRST)))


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
    """An emulated machine would take minutes to compile what its host has left in BUILT_PROGRAMS."""
    if built := os.environ.get("BUILT_PROGRAMS"):
        shutil.copytree(built, stage.programs, dirs_exist_ok=True)
    return Programs(stage.programs)


@pytest.fixture(scope="session")
def bundles(stage: Stage) -> Bundles:
    return Bundles(stage.bundles)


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
def sandbox_setting() -> Setting:
    """An `also_under` marker replaces it."""
    return Setting()


@pytest.fixture
def sandbox(
    stage: Stage,
    programs: Programs,
    bundles: Bundles,
    sanitised_bundles: SanitisedBundles,
    native: Runner,
    work: Path,
    sandbox_setting: Setting,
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
        policy = sandbox_setting.applied_to(policy | keys)
        if policy.get("engine") == "host" or any(mount["type"] == "plugin" for mount in policy["filesystem"]):
            require_namespaces()
        launcher = bundles.launcher(policy)
        if sanitised or sandbox_setting.sanitised:
            launcher = sanitised_bundles.like(launcher)
        runner = native.with_prefix(launcher)
        if not sandbox_setting.has_namespaces:
            runner = without_namespaces(runner, programs)
        return with_kvm(runner) if policy.get("engine") == "kvm" else runner

    with kvm_for_children() if sandbox_setting.engine == "kvm" else nullcontext():
        yield make
    sanitised_bundles.assert_no_report()


@pytest.fixture
def cli(request: pytest.FixtureRequest, native: Runner, identity: Identity) -> Runner:
    """The `liteshield` command, started in `work`."""
    if identity.uid == os.geteuid():
        return native.with_prefix(COMMAND)
    script = request.getfixturevalue("copied_command")
    return native.with_prefix(script.with_name("command")).with_environment(PYTHONPATH=str(script.parent))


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
