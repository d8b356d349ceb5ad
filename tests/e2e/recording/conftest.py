"""Fixtures that record with each tracer: bcc as root, and ptrace as an ordinary user."""

import os
from pathlib import Path

import pytest

from tests.support.identity import ORDINARY, ROOT, Identity
from tests.support.recording import Recorder
from tests.support.runner import Runner


@pytest.fixture
def tracer() -> str:
    """For what happens after tracing. Tests marked `with_each_tracer` replace it."""
    return "ptrace"


@pytest.fixture
def identity(tracer: str) -> Identity:
    if tracer != "bcc":
        return ORDINARY
    if os.geteuid() != 0:
        pytest.skip("bcc needs root, and the tests were not started by root")
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    is_host_root = Path("/proc/self/uid_map").read_text().split()[2] == str(2**32 - 1)
    if not int(status["CapEff"], 16) >> 21 & 1 or not is_host_root:
        pytest.skip("bcc needs CAP_SYS_ADMIN on the host, which this container withholds")
    if not Path("/proc/sys/kernel/unprivileged_bpf_disabled").exists():
        pytest.skip("the kernel lacks eBPF")
    return ROOT


@pytest.fixture
def recorder(cli: Runner, tracer: str, work: Path) -> Recorder:
    return Recorder(cli, tracer, work / "policy.yaml")
