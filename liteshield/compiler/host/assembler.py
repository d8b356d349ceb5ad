"""Compiles a syscall table to classic BPF. libseccomp has neither ordered rules nor masks with inequalities."""

import errno
import itertools
import struct
from collections.abc import Sequence

from liteshield.compiler.plan import CallRule, Check
from liteshield.errors import LiteShieldError

_LOAD, _AND, _JUMP, _RETURN = 0x20, 0x54, 0x05, 0x06
_IF_EQUAL, _IF_GREATER, _IF_AT_LEAST = 0x15, 0x25, 0x35
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_X86_64, _X32_BIT, _WORD = 0xC000003E, 0x40000000, 0xFFFFFFFF
_KILL, _FAIL, _NOTIFY, _ALLOW = 0x80000000, 0x00050000, 0x7FC00000, 0x7FFF0000
_EXECVE = 59
_MAX_INSTRUCTIONS, _LONGEST_BRANCH = 4096, 255
# Whether the test holds for an argument below the value, equal to it, and above it.
_HOLDS = {
    "eq": (False, True, False),
    "ne": (True, False, True),
    "lt": (True, False, False),
    "le": (True, True, False),
    "gt": (False, False, True),
    "ge": (False, True, True),
}

_Instruction = tuple[int, int, int, int]
_Code = tuple[_Instruction, ...]


def assemble(table: Sequence[CallRule]) -> bytes:
    """A number that the table lacks gives ENOSYS. The i386 and x32 entry points kill the process."""
    blocks = {number: _block(list(rules)) for number, rules in itertools.groupby(table, lambda rule: rule.number)}
    absent = _returning(_FAIL | errno.ENOSYS)
    by_number = ((number, blocks.get(number, absent)) for number in range(max(blocks, default=0) + 2))
    ranges = [next(alike) for _, alike in itertools.groupby(by_number, lambda entry: entry[1])]
    # -1 is how a tracer skips a call.
    ranges += [(_X32_BIT, _returning(_KILL)), (_WORD, absent)]
    program = (
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, _X86_64),
        *_returning(_KILL),
        (_LOAD, 0, 0, _NUMBER),
        *_search(ranges),
    )
    if len(program) > _MAX_INSTRUCTIONS:
        message = f"the syscall table takes {len(program):,} instructions, and the kernel {_MAX_INSTRUCTIONS:,} at most"
        raise LiteShieldError(message, "use fewer conditions: join neighbouring values with lt, gt or a mask")
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in program)


def _returning(action: int) -> _Code:
    return ((_RETURN, 0, 0, action),)


def _search(ranges: Sequence[tuple[int, _Code]]) -> _Code:
    """Each range has its first number and its code. The kernel skips the search for a call that is always allowed."""
    if len(ranges) == 1:
        return ranges[0][1]
    middle = len(ranges) // 2
    below, above, first = _search(ranges[:middle]), _search(ranges[middle:]), ranges[middle][0]
    if len(below) <= _LONGEST_BRANCH:
        return ((_IF_AT_LEAST, len(below), 0, first), *below, *above)
    return ((_IF_AT_LEAST, 0, 1, first), (_JUMP, 0, 0, len(below)), *below, *above)


def _block(rules: Sequence[CallRule]) -> _Code:
    # The broker lets the first execve that it sees go ahead, so that has to be the one that starts the workload.
    if rules[0].number == _EXECVE and any(rule.verdict != "allowed" for rule in rules):
        return _returning(_NOTIFY)
    code: _Code = ()
    for rule in reversed(rules):
        own = _returning({"allowed": _ALLOW, "absent": _FAIL | rule.error}.get(rule.verdict, _NOTIFY))
        if rule.checks and own == code:
            continue
        for check in reversed(rule.checks):
            own = (*_test(check, len(own)), *own)
        code = (*own, *code) if rule.checks else own
    return code


def _test(check: Check, distance: int) -> _Code:
    """Goes on to the next instruction if the check holds, and otherwise `distance` instructions further."""
    is_far = distance + 16 > _LONGEST_BRANCH
    ending: _Code = ((_JUMP, 0, 0, 1), (_JUMP, 0, 0, distance)) if is_far else ()
    on_failure = 1 if is_far else distance
    below, equal, above = (0 if holds else on_failure for holds in _HOLDS[check.op])
    offset = _ARGUMENTS + 8 * check.position
    low = _compare(offset, check.mask & _WORD, check.value & _WORD, (below, equal, above))
    if not (check.mask | check.value) >> 32:
        return (*low, *ending)
    high = _compare(offset + 4, check.mask >> 32, check.value >> 32, (below + len(low), 0, above + len(low)))
    return (*high, *low, *ending)


def _compare(offset: int, mask: int, value: int, targets: tuple[int, int, int]) -> _Code:
    """The targets count from the end of this code."""
    below, equal, above = targets
    loading = ((_LOAD, 0, 0, offset), *([(_AND, 0, 0, mask)] if mask != _WORD else []))
    if below == above:
        return (*loading, (_IF_EQUAL, equal, below, value))
    return (*loading, (_IF_GREATER, above + 1, 0, value), (_IF_EQUAL, equal, below, value))
