"""Says where a value was before one instruction ran, given where it is afterwards."""

import re
from typing import NamedTuple

from liteshield.profile.scan.functions import Instruction


class Storage(NamedTuple):
    """A register, or with an `offset` the stack slot that far from it."""

    register: str
    offset: int | None = None


Source = Storage | int | None
"""Where the value was, or the constant that it is, or `None` if it is computed."""

_WIDE = {
    **{prefix + name: "r" + name for name in ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp") for prefix in "re"},
    **{f"r{number}{suffix}": f"r{number}" for number in range(8, 16) for suffix in ("", "d")},
}
_NARROW = {
    **{letter + part: f"r{letter}x" for letter in "abcd" for part in "xlh"},
    **{name + suffix: "r" + name for name in ("si", "di", "bp", "sp") for suffix in ("", "l")},
    **{f"r{number}{suffix}": f"r{number}" for number in range(8, 16) for suffix in "wb"},
}
_SLOT = re.compile(r"(\w+) ptr \[(rsp|rbp)(?: ([+-]) (0x\w+|\d))?\]")
_CONSTANT = re.compile(r"-?(?:0x[0-9a-f]+|\d)")
_COPIES = ("mov", "movabs", "movsxd")
_READ_ONLY = ("cmp", "test", "bt", "push", "nop")
_UNNAMED_OUTPUTS = {
    "syscall": ("rax", "rcx", "r11"),
    "cpuid": ("rax", "rbx", "rcx", "rdx"),
    "leave": ("rsp", "rbp"),
    **dict.fromkeys(("call", "cmpxchg", "lahf", "xbegin", "lodsb", "lodsw", "lodsd", "lodsq"), ("rax",)),
    **dict.fromkeys(("mul", "div", "idiv", "rdtsc", "rdtscp", "xgetbv", "rdpkru"), ("rax", "rdx")),
    **dict.fromkeys(("cwd", "cdq", "cqo"), ("rdx",)),
}


def sources(instruction: Instruction, storage: Storage) -> list[Source]:
    operation, operands = instruction.operation, instruction.operands.split(", ")
    if storage.register in _UNNAMED_OUTPUTS.get(operation, ()):
        return [None]
    if instruction.mnemonic.startswith("rep") and storage.register in ("rcx", "rsi", "rdi"):
        return [None]
    if storage.register == "rsp" and storage.offset is not None and (growth := _stack_growth(operation, operands)):
        if operation == "push" and storage.offset == 0:
            return [_source(operands[0])]
        return [Storage("rsp", storage.offset - growth)]
    if operation in _READ_ONLY or instruction.is_branch:
        return [storage]
    if operation in ("xchg", "xadd") and _overlaps(operands[1], storage):
        return [_source(operands[0]) if _source(operands[1]) == storage else None]
    if not _overlaps(operands[0], storage):
        return [storage]
    # Hand-written code saves a byte with `xor eax, eax; mov al, NUMBER`.
    if operation == "mov" and operands[0] == "al" and _CONSTANT.fullmatch(operands[1]):
        return [int(operands[1], 0)]
    return _written(operation, operands, storage) if _source(operands[0]) == storage else [None]


def _written(operation: str, operands: list[str], storage: Storage) -> list[Source]:
    if operation in (*_COPIES, "xchg"):
        return [_source(operands[1])]
    if operation.startswith("cmov"):
        return [storage, _source(operands[1])]
    if operation in ("xor", "sub") and operands[0] == operands[1]:
        return [0]
    return [Storage("rsp", 0) if operation == "pop" else None]


def _stack_growth(operation: str, operands: list[str]) -> int:
    if operation in ("push", "pop"):
        return 8 if operation == "push" else -8
    if operation in ("sub", "add") and operands[0] == "rsp" and _CONSTANT.fullmatch(operands[1]):
        amount = (int(operands[1], 0) + (1 << 63)) % (1 << 64) - (1 << 63)
        return amount if operation == "sub" else -amount
    return 0


def _source(operand: str) -> Source:
    if operand in _WIDE:
        return Storage(_WIDE[operand])
    if _CONSTANT.fullmatch(operand):
        return int(operand, 0)
    slot = _SLOT.fullmatch(operand)
    return _slot(slot) if slot and slot[1] in ("dword", "qword") else None


def _slot(found: re.Match[str]) -> Storage:
    return Storage(found[2], int(found[3] + found[4], 0) if found[3] else 0)


def _overlaps(operand: str, storage: Storage) -> bool:
    """Whether writing to `operand` changes `storage`, or moves it."""
    if slot := _SLOT.fullmatch(operand):
        return _slot(slot) == storage
    return (_WIDE.get(operand) or _NARROW.get(operand)) == storage.register
