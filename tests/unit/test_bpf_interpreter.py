"""The interpreter that other tests trust, on programs whose answers are plain to see."""

import struct

import pytest

from tests.support import bpf

EQUAL, GREATER, AT_LEAST, ANY_BIT = 0x15, 0x25, 0x35, 0x45


def allow_if(*tests, offset=16, mask=0xFFFFFFFF, action=bpf.ALLOW):
    """A program that gives `action` if each (jump, constant, outcome) holds of one masked word, and else kills."""
    instructions = [(0x20, 0, 0, offset), (0x54, 0, 0, mask)]
    for index, (jump, constant, outcome) in enumerate(tests):
        to_kill = len(tests) - index
        instructions.append((jump, 0, to_kill, constant) if outcome else (jump, to_kill, 0, constant))
    instructions += [(0x06, 0, 0, action), (0x06, 0, 0, bpf.KILL_PROCESS)]
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in instructions)


def test_run_reads_the_number_and_both_halves_of_an_argument():
    assert bpf.run(allow_if((EQUAL, 7, True), offset=0), 7) == bpf.ALLOW
    assert bpf.run(allow_if((EQUAL, 7, True), offset=28), 0, [0, 7 << 32]) == bpf.ALLOW
    assert bpf.run(allow_if((EQUAL, 7, True), offset=28), 0, [0, 7]) == bpf.KILL_PROCESS


@pytest.mark.parametrize(
    ("programs", "passes"),
    [
        ([allow_if((EQUAL, 0xDEADBEEF, True))], True),
        ([allow_if((EQUAL, 1, True)), allow_if((EQUAL, 2, True))], False),
        ([allow_if((EQUAL, 1, True)), allow_if((EQUAL, 2, True), offset=24)], True),
        ([allow_if((GREATER, 4, True), (AT_LEAST, 6, False))], True),
        ([allow_if((GREATER, 4, True), (AT_LEAST, 6, False), (EQUAL, 5, False))], False),
        ([allow_if((EQUAL, 0, False), (EQUAL, 8, False), mask=8)], False),
        ([allow_if((ANY_BIT, 6, True)), allow_if((EQUAL, 0, True), mask=2)], True),
        ([allow_if((ANY_BIT, 6, True)), allow_if((EQUAL, 0, True), mask=6)], False),
        ([allow_if(), allow_if(action=bpf.USER_NOTIF)], False),
        ([allow_if(), allow_if(action=bpf.LOG)], True),
    ],
    ids=lambda value: str(value) if isinstance(value, bool) else "stack",
)
def test_a_call_is_reachable_if_one_value_passes_every_filter(programs, passes):
    assert bpf.reachable_syscalls(programs, [3]) == ({3} if passes else set())
