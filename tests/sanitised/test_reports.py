"""A fault in a sanitised service fails the test that met it, and the service is as confined as ever."""

from pathlib import Path

import pytest

from tests.sanitised.bundles import SanitisedBundles
from tests.support.bundles import Bundles, host_mount
from tests.support.runner import Runner
from tests.support.stage import Stage


@pytest.fixture(scope="module")
def planted(stage: Stage) -> SanitisedBundles:
    return SanitisedBundles(stage.root / "planted", "faulty")


@pytest.fixture
def faulty(planted: SanitisedBundles, bundles: Bundles, native: Runner, work: Path) -> Runner:
    policy = {"version": 1, "extends": ["base"], "filesystem": [host_mount("/work", work, "rw")]}
    return native.with_prefix(planted.like(bundles.launcher(policy)))


@pytest.mark.parametrize(
    ("name", "finding"), [("overrun", "stack-buffer-overflow"), ("overflow", "signed integer overflow")]
)
def test_a_report_fails_the_test_and_names_the_place(
    name: str, finding: str, faulty: Runner, planted: SanitisedBundles
) -> None:
    assert faulty.run("mkdir", f"/work/{name}").status == 125
    with pytest.raises(pytest.fail.Exception, match=rf"(?s){finding}.*__wrap_mkdirat at \S*planted.c:\d+"):
        planted.assert_no_report()

    assert faulty.run("mkdir", "/work/harmless").status == 0
    planted.assert_no_report()


def test_the_filter_still_ends_a_service_that_makes_a_forbidden_call(faulty: Runner) -> None:
    result = faulty.run("mkdir", "/work/forbidden")
    assert result.status == 125
    assert "SIGSYS" in result.stderr
