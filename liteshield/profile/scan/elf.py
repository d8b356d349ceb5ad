"""Reads what the scan needs from one ELF file: its code, its symbols, and the pointers that the loader fills in."""

import io
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.construct.core import ConstructError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from liteshield.errors import LiteShieldError, Origin, failing_as

_EXECUTABLE_SEGMENT = 1
_EXECUTABLE_SECTION = 4
_ABSOLUTE, _GLOBAL_DATA, _JUMP_SLOT, _RELATIVE, _INDIRECT = 1, 6, 7, 8, 37
# Version 1, with 32-bit counts and 32-bit offsets from the header. Linkers write nothing else.
_UNWIND_HEADER = b"\x01\x1b\x03\x3b"
# pyelftools passes on whatever a damaged table makes its parsers raise.
_DAMAGE = (
    *(ELFError, ConstructError, struct.error, ArithmeticError, AssertionError, AttributeError, LookupError),
    *(MemoryError, OSError, RuntimeError, StopIteration, TypeError, ValueError),
)

Target = int | str
"""An address in the same file, or a symbol that the loader looks up."""


@dataclass(eq=False)
class Image:
    path: str
    entry: int = 0
    interpreter: str = ""
    soname: str = ""
    needed: list[str] = field(default_factory=list)
    rpath: list[str] = field(default_factory=list)
    runpath: list[str] = field(default_factory=list)
    code: dict[int, bytes] = field(default_factory=dict)
    """By the address of each stretch."""
    unwound: dict[int, int] = field(default_factory=dict)
    """The size of each function in the unwind table, by its address."""
    names: dict[int, str] = field(default_factory=dict)
    exports: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """Every version of each function."""
    required: set[str] = field(default_factory=set)
    """The imported functions that are not weak."""
    slots: dict[int, Target] = field(default_factory=dict)
    """The global offset table. An entry matters only if code reads it."""
    pointers: list[Target] = field(default_factory=list)
    """Constructors and addresses in data, which any code might call."""

    def code_at(self, address: int, size: int) -> bytes:
        """Up to `size` bytes, or none if `address` is not code."""
        for start, content in self.code.items():
            if 0 <= address - start < len(content):
                return content[address - start : address - start + size]
        return b""


def read_image(path: str) -> Image:
    origin = Origin.named(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise LiteShieldError("not a regular file", "name a program or a shared library", origin)
    with failing_as(f"cannot read {path}", "name a program or a shared library"), open(path, "rb") as file:
        content = file.read()
    if content.startswith(b"#!"):
        raise LiteShieldError("a script is not an ELF file", "scan its interpreter, or use `profile record`", origin)
    if not content.startswith(b"\x7fELF"):
        raise LiteShieldError("not an ELF file", "name a program or a shared library", origin)
    try:
        return _parse(ELFFile(io.BytesIO(content)), content, origin)
    except _DAMAGE as error:
        raise LiteShieldError(f"the ELF file is damaged: {error}", "copy or build it again", origin) from error


def _parse(elf: ELFFile, content: bytes, origin: Origin) -> Image:
    if elf.elfclass != 64 or elf["e_machine"] != "EM_X86_64":
        message = f"it is built for {elf.elfclass}-bit {elf.get_machine_arch()}"
        raise LiteShieldError(message, "LiteShield runs x86-64 programs only", origin)
    image = Image(origin.file, elf["e_entry"])
    for segment in elf.iter_segments():
        data = content[segment["p_offset"] : segment["p_offset"] + segment["p_filesz"]]
        if len(data) < segment["p_filesz"]:
            raise ELFError("it ends inside a segment")
        if segment["p_type"] == "PT_LOAD" and segment["p_flags"] & _EXECUTABLE_SEGMENT and data:
            image.code[segment["p_vaddr"]] = data
        elif segment["p_type"] == "PT_INTERP":
            image.interpreter = os.fsdecode(data.partition(b"\0")[0])
        elif segment["p_type"] == "PT_GNU_EH_FRAME" and data.startswith(_UNWIND_HEADER):
            for start, entry in struct.iter_unpack("<ii", data[12 : 12 + 8 * int.from_bytes(data[8:12], "little")]):
                (size,) = struct.unpack_from("<12xI", content, segment["p_offset"] + entry)
                image.unwound[segment["p_vaddr"] + start] = size
        elif isinstance(segment, DynamicSegment):
            _read_dynamic(image, elf, segment, content)
    if not image.code:
        raise LiteShieldError("it holds no code that can be loaded", "scan the linked program", origin)
    _read_sections(image, elf)
    return image


def _read_sections(image: Image, elf: ELFFile) -> None:
    """Sections are optional. They tell code from the constants in its segment, and name functions."""
    code = {}
    for section in elf.iter_sections():
        if section["sh_flags"] & _EXECUTABLE_SECTION:
            code[section["sh_addr"]] = image.code_at(section["sh_addr"], section["sh_size"])
        elif isinstance(section, SymbolTableSection) and section["sh_type"] == "SHT_SYMTAB":
            functions = filter(_is_defined_function, section.iter_symbols())
            image.names = {symbol["st_value"]: symbol.name for symbol in functions} | image.names
    image.code = {start: data for start, data in code.items() if data} or image.code


def _is_defined_function(symbol: Any) -> bool:
    # pyelftools knows STT_GNU_IFUNC by the name of the range that it opens.
    return symbol["st_shndx"] != "SHN_UNDEF" and symbol["st_info"]["type"] in ("STT_FUNC", "STT_LOOS")


def _read_dynamic(image: Image, elf: ELFFile, segment: Any, content: bytes) -> None:
    tags = {}
    for tag in segment.iter_tags():
        tags[tag["d_tag"]] = tag["d_val"]
        match tag["d_tag"]:
            case "DT_NEEDED":
                image.needed.append(tag.needed)
            case "DT_SONAME":
                image.soname = tag.soname
            case "DT_RPATH":
                image.rpath = tag.rpath.split(":")
            case "DT_RUNPATH":
                image.runpath = tag.runpath.split(":")
            case "DT_INIT" | "DT_FINI":
                image.pointers.append(tag["d_val"])
    loaded = [(part["p_vaddr"], part["p_filesz"], part["p_offset"]) for part in elf.iter_segments("PT_LOAD")]

    def read(address: int, size: int) -> bytes:
        offsets = (address - start + offset for start, length, offset in loaded if 0 <= address - start < length)
        return next((content[offset : offset + size] for offset in offsets), b"")

    def table(address_tag: str, size_tag: str) -> bytes:
        return read(tags.get(address_tag, 0), tags.get(size_tag, 0))

    for symbol in segment.iter_symbols():
        if _is_defined_function(symbol) or (symbol["st_info"]["type"] == "STT_NOTYPE" and symbol["st_value"]):
            image.exports[symbol.name].append(symbol["st_value"])
            image.names[symbol["st_value"]] = symbol.name
        elif symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_info"]["bind"] != "STB_WEAK":
            image.required.add(symbol.name)
    _read_relocations(image, segment, table("DT_RELA", "DT_RELASZ") + table("DT_JMPREL", "DT_PLTRELSZ"))
    image.pointers += [int.from_bytes(read(slot, 8), "little") for slot in _unpack(table("DT_RELR", "DT_RELRSZ"))]


def _read_relocations(image: Image, segment: Any, table: bytes) -> None:
    # Large libraries have a million of these, which pyelftools would take a minute over.
    for slot, kind, symbol, addend in struct.iter_unpack("<QIIq", table):
        if kind in (_GLOBAL_DATA, _JUMP_SLOT):
            image.slots[slot] = segment.get_symbol(symbol).name
        elif kind == _ABSOLUTE:
            image.pointers.append(segment.get_symbol(symbol).name)
        elif kind in (_RELATIVE, _INDIRECT):
            image.pointers.append(addend)


def _unpack(table: bytes) -> Iterator[int]:
    """The places in a RELR table, where an even word is an address and an odd one a bitmap of the 63 that follow."""
    following = 0
    for (word,) in struct.iter_unpack("<Q", table):
        if word & 1:
            yield from (following + 8 * bit for bit in range(63) if word >> (bit + 1) & 1)
            following += 8 * 63
        else:
            yield word
            following = word + 8
