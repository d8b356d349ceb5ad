"""Says where a value was before one instruction ran, given where it is afterwards."""

from typing import NamedTuple

from iced_x86 import (
    ConditionCode,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    Register_,
    RegisterExt,
)

from liteshield.profile.scan.functions import is_branch


class Storage(NamedTuple):
    """A register, or with an `offset` the stack slot that far from it."""

    register: Register_
    offset: int | None = None


Source = Storage | int | None
"""Where the value was, or the constant that it is, or `None` if it is computed."""

_WHOLE_SIZES = (4, 8)
_CONSTANTS = (
    *(OpKind.IMMEDIATE8, OpKind.IMMEDIATE16, OpKind.IMMEDIATE32, OpKind.IMMEDIATE64),
    *(OpKind.IMMEDIATE8TO16, OpKind.IMMEDIATE8TO32, OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32TO64),
)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_COPIES = (Mnemonic.MOV, Mnemonic.MOVSXD, Mnemonic.XCHG)
_describe = InstructionInfoFactory().info


def sources(instruction: Instruction, storage: Storage) -> list[Source]:
    mnemonic = instruction.mnemonic
    if storage.register == Register.RAX and mnemonic in (Mnemonic.CALL, Mnemonic.SYSCALL, Mnemonic.XBEGIN):
        return [None]
    if storage.register == Register.RSP and storage.offset is not None and (growth := _stack_growth(instruction)):
        if mnemonic == Mnemonic.PUSH and storage.offset == 0:
            return [_source(instruction, 0)]
        return [Storage(Register.RSP, storage.offset - growth)]
    if is_branch(instruction) or not _changes(instruction, storage):
        return [storage]
    if mnemonic in (Mnemonic.XCHG, Mnemonic.XADD) and _source(instruction, 1) == storage:
        return [_source(instruction, 0)]
    # Hand-written code saves a byte with `xor eax, eax; mov al, NUMBER`.
    if mnemonic == Mnemonic.MOV and instruction.op0_register == Register.AL and instruction.op1_kind in _CONSTANTS:
        return [_source(instruction, 1)]
    return _written(instruction, storage) if _source(instruction, 0) == storage else [None]


def _written(instruction: Instruction, storage: Storage) -> list[Source]:
    mnemonic = instruction.mnemonic
    if mnemonic in _COPIES:
        return [_source(instruction, 1)]
    is_conditional_move = instruction.condition_code != ConditionCode.NONE and instruction.op_count == 2
    if is_conditional_move:
        return [storage, _source(instruction, 1)]
    if mnemonic in (Mnemonic.XOR, Mnemonic.SUB) and _source(instruction, 1) == storage:
        return [0]
    return [Storage(Register.RSP, 0) if mnemonic == Mnemonic.POP else None]


def _stack_growth(instruction: Instruction) -> int:
    mnemonic = instruction.mnemonic
    if mnemonic in (Mnemonic.PUSH, Mnemonic.POP):
        return -instruction.stack_pointer_increment
    moves_stack = mnemonic in (Mnemonic.SUB, Mnemonic.ADD) and instruction.op0_register == Register.RSP
    if moves_stack and instruction.op1_kind in _CONSTANTS:
        amount = _signed(instruction.immediate(1))
        return amount if mnemonic == Mnemonic.SUB else -amount
    return 0


def _signed(word: int) -> int:
    return (word + (1 << 63)) % (1 << 64) - (1 << 63)


def _source(instruction: Instruction, operand: int) -> Source:
    kind = instruction.op_kind(operand)
    if kind in _CONSTANTS:
        return instruction.immediate(operand)
    if kind == OpKind.MEMORY:
        return _slot(instruction) if MemorySizeExt.size(instruction.memory_size) in _WHOLE_SIZES else None
    register = instruction.op_register(operand)
    is_whole = RegisterExt.is_gpr32(register) or RegisterExt.is_gpr64(register)
    return Storage(RegisterExt.full_register(register)) if is_whole else None


def _slot(instruction: Instruction) -> Storage | None:
    """The place on the stack that its memory operand names."""
    base = instruction.memory_base
    if base not in (Register.RSP, Register.RBP) or instruction.memory_index or instruction.segment_prefix:
        return None
    return Storage(base, _signed(instruction.memory_displacement))


def _changes(instruction: Instruction, storage: Storage) -> bool:
    """Whether it writes to `storage`, or moves it."""
    effects = _describe(instruction)
    if instruction.op0_kind == OpKind.MEMORY and effects.op0_access in _WRITES and _slot(instruction) == storage:
        return True
    written = (used.register for used in effects.used_registers() if used.access in _WRITES)
    return storage.register in map(RegisterExt.full_register, written)
