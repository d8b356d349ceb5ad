"""The one way from Python to a raw syscall."""

import errno
import os

import pytest

from liteshield.policy.catalogue import catalogue
from liteshield.system import folders, libc


def test_the_numbers_are_the_catalogues():
    assert {name: catalogue().syscalls[name].number for name in libc.NUMBERS} == libc.NUMBERS


def test_negative_numbers_and_undecodable_paths_reach_the_kernel(tmp_path):
    first, second = tmp_path / "é", tmp_path / os.fsdecode(b"\xff")
    first.write_text("first")
    second.write_text("second")
    folders.rename(str(first), str(second), folders.RENAME_EXCHANGE)
    assert (first.read_text(), second.read_text()) == ("second", "first")


def test_a_failure_has_its_errno():
    with pytest.raises(OSError, match="Bad file descriptor") as failure:
        libc.call("syncfs", -1)
    assert failure.value.errno == errno.EBADF
