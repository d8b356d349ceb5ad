"""A JVM under `base`: its compiler, threads, signals, NIO and subprocesses."""

import os
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.programs import Programs

pytestmark = [as_both_users, pytest.mark.also_under("kvm")]

EXPECTED = f"""\
threads 160000000
faults overflow null
files 1048576 7
sockets 1048576
subprocesses PIPED 3 1 143
security 32
processors {len(os.sched_getaffinity(0))}
"""


def test_a_jvm_compiles_and_runs_a_program(programs: Programs, application_sources: Path, sandbox: Sandbox) -> None:
    source = programs.copy(application_sources / "Workload.java")
    # The collector is named, because the default depends on the size of the machine.
    assert sandbox().run("java", "-Xmx128m", "-XX:+UseG1GC", source, timeout=120).output == EXPECTED
