"""A condition on an `int` ignores the upper half of its register, as Linux does."""

import errno

import pytest

from tests.support.bundles import Sandbox

pytestmark = [pytest.mark.also_under("host-proxy", "kvm"), pytest.mark.always_under("host-proxy")]

SYS_MKDIRAT = 258
AT_FDCWD_SPELLINGS = (0xFFFFFF9C, 0xFFFFFFFFFFFFFF9C)


@pytest.mark.parametrize("value", AT_FDCWD_SPELLINGS, ids=hex)
def test_a_blocked_negative_number_is_refused_however_it_is_extended(sandbox: Sandbox, value: int) -> None:
    runner = sandbox(syscalls={"block": [{"name": "mkdirat", "args": [{"index": 0, "op": "eq", "value": value}]}]})
    calls = [
        f'$! = 0; syscall({SYS_MKDIRAT}, {each:#x}, $name = "new", 0755); print $! + 0;' for each in AT_FDCWD_SPELLINGS
    ]
    assert runner.run("perl", "-le", "".join(calls)).output.split() == [str(errno.EPERM)] * 2
