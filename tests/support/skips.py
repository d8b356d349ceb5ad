"""In CI, a skip is a failure unless it is listed here, so that no feature drops out of the run unnoticed."""

import os
import re
from collections.abc import Generator

import pytest

ALLOWED = {
    "the host does not let root raise RLIMIT_RTPRIO",
    "the host lacks the sysfs call",
    "the host grants no real-time scheduling",
    "the host has no usable KVM (/dev/kvm: No such file or directory)",
}
ALLOWED_BEFORE_LINUX = {
    "the host lacks fchmodat2, which needs Linux 6.6": (6, 6),
    "the host lacks futex_wake, of Linux 6.7": (6, 7),
    "the host lacks F_CREATED_QUERY, of Linux 6.12": (6, 12),
    "the host lacks Landlock's scopes, of Linux 6.12": (6, 12),
    "the host lacks setxattrat, of Linux 6.13": (6, 13),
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


def _is_allowed(reason: str) -> bool:
    linux = tuple(int(number) for number in re.findall(r"\d+", os.uname().release)[:2])
    return reason in ALLOWED or linux < ALLOWED_BEFORE_LINUX.get(reason, (0, 0))


def _fail_unless_allowed(report: pytest.TestReport | pytest.CollectReport) -> None:
    if os.environ.get("CI") != "true" or not report.skipped or hasattr(report, "wasxfail"):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    if not _is_allowed(reason):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI, for a reason that tests/support/skips.py does not allow: {reason}"
