"""Splits a file's code into functions and decodes them.

A function runs from one known start to the next. Unwind tables also give ends, but clone's stops short of its syscall.
"""

import bisect
import re
from collections.abc import Iterator

from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic

from liteshield.profile.scan.elf import Image

_PADDING = (Mnemonic.NOP, Mnemonic.INT3)
_NO_RETURN = (Mnemonic.JMP, Mnemonic.RET, Mnemonic.HLT, Mnemonic.UD2, Mnemonic.INT3)
_THROUGH_POINTERS = (FlowControl.INDIRECT_BRANCH, FlowControl.INDIRECT_CALL)
# endbr64 and bnd are optional before `jmp [rip + offset]`.
_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(.{4})", re.DOTALL)
_CALL = re.compile(rb"\xe8(?=(.{3}[\x00\xff]))", re.DOTALL)
# The last bytes of ret, int3 and the nops.
_BEFORE_FUNCTION = (b"\xc3", b"\xcc", b"\x90", b"\x00")
_FUNCTION_ALIGNMENT = 16


def is_call(instruction: Instruction) -> bool:
    return instruction.mnemonic == Mnemonic.CALL


def is_branch(instruction: Instruction) -> bool:
    return bool(instruction.near_branch_target) or instruction.flow_control in _THROUGH_POINTERS


def is_padding(instruction: Instruction) -> bool:
    return instruction.mnemonic in _PADDING


def continues(instruction: Instruction) -> bool:
    return instruction.mnemonic not in _NO_RETURN


class Functions:
    def __init__(self, image: Image, guess_starts: bool) -> None:
        self._image = image
        starts = {*image.code, *image.unwound, *image.names, image.entry}
        if guess_starts:
            starts.update(_called_addresses(image))
        self.starts = sorted(start for start in starts if image.code_at(start, 1))

    def start_of(self, address: int) -> int:
        return self.starts[bisect.bisect_right(self.starts, address) - 1]

    def decode(self, start: int) -> list[Instruction]:
        """The instructions from `start` to the next function. A byte that starts none is an invalid one."""
        following = bisect.bisect_right(self.starts, start)
        size = self.starts[following] - start if following < len(self.starts) else 1 << 62
        code = self._image.code_at(start, size)
        decoded = list(Decoder(64, code, ip=start))
        if all(decoded):
            return decoded
        decoded = list(_skipping_bad_bytes(code, start))
        end = start + self._image.unwound.get(start, size)
        # Assembly keeps tables between its functions, and they show themselves by not decoding.
        if any(instruction.is_invalid and instruction.ip >= end for instruction in decoded):
            return [instruction for instruction in decoded if instruction.ip < end]
        return decoded

    def stub_slot(self, address: int) -> int | None:
        """The slot that the code at `address` jumps through, if it is an entry of the procedure linkage table."""
        found = _STUB.match(self._image.code_at(address, 11))
        slot = address + found.end() + int.from_bytes(found[1], "little", signed=True) if found else None
        return slot if slot in self._image.slots else None


def _skipping_bad_bytes(code: bytes, start: int) -> Iterator[Instruction]:
    """The decoder itself would skip all that it has read, and with it the start of what follows."""
    decoder = Decoder(64, code, ip=start)
    for instruction in decoder:
        if instruction.is_invalid:
            address = instruction.ip
            instruction.len = 1
            instruction.next_ip = decoder.ip = address + 1
            decoder.position = address + 1 - start
        yield instruction


def _called_addresses(image: Image) -> Iterator[int]:
    """Starts in code that has no tables. The bytes of a call also occur by chance, so the target must look right."""
    for start, content in image.code.items():
        for call in _CALL.finditer(content):
            offset = call.start() + 5 + int.from_bytes(call[1], "little", signed=True)
            aligned = (start + offset) % _FUNCTION_ALIGNMENT == 0
            if aligned and 0 < offset < len(content) and content[offset - 1 : offset] in _BEFORE_FUNCTION:
                yield start + offset
