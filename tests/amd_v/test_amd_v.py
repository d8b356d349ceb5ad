"""The kvm engine on Linux 6.1 and an emulated AMD-V. The checks of each `run` are in the `init` beside it.

With NPT=0 in the environment, the machine has no nested paging. The clock is checked after the machine has hibernated,
and suspending to memory is not tested.
"""

from pathlib import Path

import pytest

from tests.support.identity import needs_root
from tests.support.machines import passes_in_machine, run_checks

pytestmark = [pytest.mark.machine, pytest.mark.slow]


def test_the_kvm_engine_matches_linux_on_an_emulated_amd_v() -> None:
    run_checks(Path(__file__).with_name("run"))


def test_the_guests_clock_is_right_after_its_host_has_hibernated() -> None:
    run_checks(Path(__file__).parent / "hibernation/run")


@needs_root
def test_uprobes_are_passed_on_a_kernel_that_also_writes_them_over_patched_code() -> None:
    tests = ("tests/e2e/test_uprobes.py", "-m", "kvm")
    assert passes_in_machine(tests, seconds=1800, modules=("irqbypass", "kvm", "kvm-amd"))
