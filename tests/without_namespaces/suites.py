"""The tests that are repeated on hosts without user namespaces, and how pytest is started there."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
END_TO_END = (
    *("confinement", "forged_requests", "other_processes", "exit_and_signals", "job_control"),
    *("mounts", "hide", "overlays", "published_ports", "real_programs"),
)
SUITES = (
    *("tests/conformance", "tests/hostile", "tests/files", "tests/docs/test_guides.py", "tests/e2e/compose"),
    *(f"tests/e2e/test_{name}.py" for name in END_TO_END),
)
# The sanitised services cannot be built in a read-only checkout, and an ordinary user has no cgroup or /dev/kvm.
MARKERS = "not (slow or host_engine or sanitised or kvm or limits)"


def pytest_words(*arguments: str) -> tuple[str, ...]:
    environment = ("env", "-i", f"--chdir={ROOT}", "HOME=/tmp", "LANG=C.UTF-8", "PYTHONDONTWRITEBYTECODE=1")
    path = f"PATH={Path(sys.executable).parent}:/usr/bin:/bin:/usr/sbin:/sbin"
    options = ("-q", "--tb=short", "-p", "no:cacheprovider", "-m", MARKERS)
    return (*environment, path, sys.executable, "-m", "pytest", *options, *arguments)
