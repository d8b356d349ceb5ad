"""In CI, a skip is a failure unless it is listed here, so that no feature drops out of the run unnoticed."""

import os
from collections.abc import Generator

import pytest

ALLOWED = {
    "the host does not let root raise RLIMIT_RTPRIO",
    "the host grants no real-time scheduling",
    "the host has no usable KVM (/dev/kvm: No such file or directory)",
}


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    _fail_unless_allowed(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    _fail_unless_allowed(report)
    return report


def _fail_unless_allowed(report: pytest.TestReport | pytest.CollectReport) -> None:
    if os.environ.get("CI") != "true" or not report.skipped or hasattr(report, "wasxfail"):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if reason not in ALLOWED:
        report.outcome = "failed"
        report.longrepr = f"skipped in CI, for a reason that tests/support/skips.py does not allow: {reason}"
