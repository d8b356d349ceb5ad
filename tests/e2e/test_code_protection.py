"""A bad pointer in a syscall leaves a program's code as it is."""

import pytest


@pytest.mark.also_under("kvm")
@pytest.mark.always_under("kvm")
def test_a_syscall_cannot_store_into_the_programs_code(sandbox, programs, sources):
    result = sandbox().run(programs.c(sources / "write_into_code.c"), text="data")
    assert result.output == "read: EFAULT\nclock_gettime: EFAULT\n"
