"""An interpreter for seccomp's classic BPF, written apart from the compiler so that it can check it.

`run` evaluates one call. `reachable_syscalls` leaves the arguments unknown and follows every branch that some value
can take. A program is the bytes of a `struct sock_filter` array.
"""

import functools
import operator
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

ARCH_X86_64 = 0xC000003E
ARCH_I386 = 0x40000003
X32_BIT = 0x40000000

KILL_PROCESS = 0x80000000
KILL_THREAD = 0x00000000
TRAP = 0x00030000
ERRNO = 0x00050000
USER_NOTIF = 0x7FC00000
LOG = 0x7FFC0000
ALLOW = 0x7FFF0000

_ACTION = 0xFFFF0000
_WORD = 0xFFFFFFFF
_LOAD, _AND, _JUMP, _RETURN = 0x20, 0x54, 0x05, 0x06
_IF_EQUAL, _IF_GREATER, _IF_AT_LEAST, _IF_ANY_BIT = 0x15, 0x25, 0x35, 0x45
_COMPARISONS = {_IF_EQUAL: operator.eq, _IF_GREATER: operator.gt, _IF_AT_LEAST: operator.ge}
_ORDERS = (-1, 0, 1)


class _Fact(NamedTuple):
    """The word at `offset`, under `mask`, compares with `value` in one of `orders` (-1 less, 0 equal, 1 greater)."""

    offset: int
    mask: int
    value: int
    orders: frozenset[int]


def run(program: bytes, nr: int, args: Sequence[int] = (), arch: int = ARCH_X86_64) -> int:
    """The filter's return value for one call: an action, with the errno in its low bits. Missing arguments are 0."""
    data = struct.pack("<IIQ6Q", nr, arch, 0, *args, *[0] * (6 - len(args)))
    words = {4 * index: word for index, word in enumerate(struct.unpack("<16I", data))}
    ((action, _),) = _paths(program, words, frozenset())
    return action


def reachable_syscalls(
    programs: Sequence[bytes], numbers: Iterable[int] = range(1024), arch: int = ARCH_X86_64
) -> set[int]:
    """Those of `numbers` that reach the kernel through all of `programs` for at least one value of the arguments."""
    return {nr for nr in numbers if _passes(programs, {0: nr, 4: arch}, frozenset())}


def _passes(programs: Sequence[bytes], words: Mapping[int, int], facts: frozenset[_Fact]) -> bool:
    return not programs or any(
        action & _ACTION in (ALLOW, LOG) and _passes(programs[1:], words, learned)
        for action, learned in _paths(programs[0], words, facts)
    )


@functools.lru_cache(maxsize=64)
def _decode(program: bytes) -> list[tuple[int, int, int, int]]:
    return list(struct.iter_unpack("<HBBI", program))


def _paths(program: bytes, words: Mapping[int, int], facts: frozenset[_Fact]) -> Iterator[tuple[int, frozenset[_Fact]]]:
    """Each return value that the program can give, with what must hold of the words that are not in `words`."""
    instructions = _decode(program)
    # The accumulator is always a masked word of seccomp_data, so it is kept as an offset and a mask.
    pending = [(0, 0, 0, facts)]
    while pending:
        position, offset, mask, facts = pending.pop()
        code, if_true, if_false, constant = instructions[position]
        position += 1
        if code == _RETURN:
            yield constant, facts
        elif code == _LOAD:
            pending.append((position, constant, _WORD, facts))
        elif code == _AND:
            pending.append((position, offset, mask & constant, facts))
        elif code == _JUMP:
            pending.append((position + constant, offset, mask, facts))
        else:
            taken = _condition(code, offset, mask, constant)
            not_taken = taken._replace(orders=frozenset(_ORDERS) - taken.orders)
            for fact, distance in ((taken, if_true), (not_taken, if_false)):
                if offset in words:
                    if _order(words[offset] & fact.mask, fact.value) in fact.orders:
                        pending.append((position + distance, offset, mask, facts))
                elif _satisfiable(frozenset(other for other in facts | {fact} if other.offset == offset)):
                    pending.append((position + distance, offset, mask, facts | {fact}))


def _condition(code: int, offset: int, mask: int, constant: int) -> _Fact:
    if code == _IF_ANY_BIT:
        return _Fact(offset, mask & constant, 0, frozenset({1}))
    if code not in _COMPARISONS:
        raise ValueError(f"unsupported BPF opcode {code:#x}")
    return _Fact(offset, mask, constant, frozenset(order for order in _ORDERS if _COMPARISONS[code](order, 0)))


def _order(left: int, right: int) -> int:
    return (left > right) - (left < right)


@functools.lru_cache(maxsize=1 << 16)
def _satisfiable(facts: frozenset[_Fact], bit: int = 31) -> bool:
    """Whether one word meets all `facts`. Bits are chosen from the top; the first to differ settles a fact."""
    if bit < 0 or not facts:
        return all(0 in fact.orders for fact in facts)
    for choice in (0, 1):
        orders = {fact: _order(choice & fact.mask >> bit, fact.value >> bit & 1) for fact in facts}
        if all(order == 0 or order in fact.orders for fact, order in orders.items()) and _satisfiable(
            frozenset(fact for fact, order in orders.items() if order == 0), bit - 1
        ):
            return True
    return False
