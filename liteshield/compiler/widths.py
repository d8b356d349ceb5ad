"""Fits a condition to the width of its argument, in every engine.

The upper half of a register that holds an `int` is whatever the compiler left there, and Linux ignores it.
"""

from liteshield.compiler.plan import Check
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.policy.models import ArgumentCheck


def narrowed(call: str, check: ArgumentCheck) -> Check:
    """To the bits that the kernel reads. A negative number may be written 64 bits wide, as registers hold it."""
    bits = host_catalogue().bits(call, check.index)
    read = (1 << bits) - 1
    is_negative = check.value >> bits - 1 == (1 << 65 - bits) - 1
    return Check(check.index, check.op, check.mask & read, check.value & read if is_negative else check.value)
