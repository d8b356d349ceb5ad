"""Splits a file's code into functions and disassembles them.

A function runs from one known start to the next. Unwind tables also give ends, but clone's stops short of its syscall.
"""

import bisect
import re
from collections.abc import Iterator
from typing import NamedTuple

import capstone

from liteshield.profile.scan.elf import Image

_PADDING = ("nop", "int3")
_NO_RETURN = ("jmp", "ret", "hlt", "ud2", "int3")
_RELATIVE = re.compile(r"\[rip ([+-]) (\w+)\]")
# endbr64 and bnd are optional before `jmp [rip + offset]`.
_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(.{4})", re.DOTALL)
_CALL = re.compile(rb"\xe8(?=(.{3}[\x00\xff]))", re.DOTALL)
# The last bytes of ret, int3 and the nops.
_BEFORE_FUNCTION = (b"\xc3", b"\xcc", b"\x90", b"\x00")
_FUNCTION_ALIGNMENT = 16


class Instruction(NamedTuple):
    address: int
    size: int
    mnemonic: str
    operands: str

    @property
    def operation(self) -> str:
        """The mnemonic without prefixes such as lock and notrack."""
        return self.mnemonic.rpartition(" ")[2]

    @property
    def is_branch(self) -> bool:
        return self.operation.startswith(("j", "call", "loop", "xbegin"))

    @property
    def is_padding(self) -> bool:
        return self.operation in _PADDING

    @property
    def continues(self) -> bool:
        return self.operation not in _NO_RETURN

    @property
    def destination(self) -> int | None:
        """Where a direct call or jump leads."""
        return int(self.operands, 0) if self.is_branch and re.fullmatch(r"0x\w+|\d", self.operands) else None

    @property
    def reference(self) -> int | None:
        """The address of an operand that is relative to the instruction."""
        found = _RELATIVE.search(self.operands)
        return self.address + self.size + int(found[1] + found[2], 0) if found else None


class Functions:
    def __init__(self, image: Image, guess_starts: bool) -> None:
        self._image = image
        starts = {*image.code, *image.unwound, *image.names, image.entry}
        if guess_starts:
            starts.update(_called_addresses(image))
        self.starts = sorted(start for start in starts if image.code_at(start, 1))
        self._disassembler = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
        self._disassembler.skipdata = True

    def start_of(self, address: int) -> int:
        return self.starts[bisect.bisect_right(self.starts, address) - 1]

    def decode(self, start: int) -> list[Instruction]:
        """The instructions from `start` to the next function."""
        following = bisect.bisect_right(self.starts, start)
        size = self.starts[following] - start if following < len(self.starts) else 1 << 62
        decoded = list(map(Instruction._make, self._disassembler.disasm_lite(self._image.code_at(start, size), start)))
        end = start + self._image.unwound.get(start, size)
        # Assembly keeps tables between its functions, and they show themselves by not decoding.
        if any(instruction.mnemonic == ".byte" and instruction.address >= end for instruction in decoded):
            return [instruction for instruction in decoded if instruction.address < end]
        return decoded

    def stub_slot(self, address: int) -> int | None:
        """The slot that the code at `address` jumps through, if it is an entry of the procedure linkage table."""
        found = _STUB.match(self._image.code_at(address, 11))
        slot = address + found.end() + int.from_bytes(found[1], "little", signed=True) if found else None
        return slot if slot in self._image.slots else None


def _called_addresses(image: Image) -> Iterator[int]:
    """Starts in code that has no tables. The bytes of a call also occur by chance, so the target must look right."""
    for start, content in image.code.items():
        for call in _CALL.finditer(content):
            offset = call.start() + 5 + int.from_bytes(call[1], "little", signed=True)
            aligned = (start + offset) % _FUNCTION_ALIGNMENT == 0
            if aligned and 0 < offset < len(content) and content[offset - 1 : offset] in _BEFORE_FUNCTION:
                yield start + offset
