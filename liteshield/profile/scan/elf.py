"""Reads what the scan needs from one ELF file: its code, its symbols, and the pointers that the loader fills in."""

import io
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct.core import ConstructError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from liteshield.errors import LiteShieldError, Origin, failing_as

_EXECUTABLE_SEGMENT = 1
_EXECUTABLE_SECTION = 4
_ABSOLUTE, _GLOBAL_DATA, _JUMP_SLOT, _RELATIVE, _INDIRECT = 1, 6, 7, 8, 37
_UNTYPED, _FUNCTION, _INDIRECT_FUNCTION = 0, 2, 10
_WEAK = 2
_SYMBOL = struct.Struct("<IBxHQ8x")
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


class _Symbol(NamedTuple):
    name: str
    kind: int
    is_weak: bool
    is_defined: bool
    address: int

    @property
    def is_defined_function(self) -> bool:
        return self.is_defined and self.kind in (_FUNCTION, _INDIRECT_FUNCTION)


class _SymbolTable(NamedTuple):
    """Large programs have 200,000 symbols, which pyelftools would take many seconds over."""

    content: bytes
    offset: int
    names_offset: int

    def symbol(self, number: int) -> _Symbol:
        name, info, section, address = _SYMBOL.unpack_from(self.content, self.offset + number * _SYMBOL.size)
        start = self.names_offset + name
        text = self.content[start : self.content.index(0, start)].decode(errors="replace")
        return _Symbol(text, info & 0xF, info >> 4 == _WEAK, section != 0, address)

    def first(self, count: int) -> Iterator[_Symbol]:
        return map(self.symbol, range(count))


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
    _read_sections(image, elf, content)
    return image


def _read_sections(image: Image, elf: ELFFile, content: bytes) -> None:
    """Sections are optional. They tell code from the constants in its segment, and name functions."""
    code = {}
    for section in elf.iter_sections():
        if section["sh_flags"] & _EXECUTABLE_SECTION:
            code[section["sh_addr"]] = image.code_at(section["sh_addr"], section["sh_size"])
        elif section["sh_type"] == "SHT_SYMTAB":
            table = _SymbolTable(content, section["sh_offset"], elf.get_section(section["sh_link"])["sh_offset"])
            symbols = table.first(section["sh_size"] // _SYMBOL.size)
            image.names = {each.address: each.name for each in symbols if each.is_defined_function} | image.names
    image.code = {start: data for start, data in code.items() if data} or image.code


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

    symbols = _SymbolTable(content, segment.get_table_offset("DT_SYMTAB")[1], segment.get_table_offset("DT_STRTAB")[1])
    for symbol in symbols.first(segment.num_symbols()):
        if symbol.is_defined_function or (symbol.kind == _UNTYPED and symbol.address):
            image.exports[symbol.name].append(symbol.address)
            image.names[symbol.address] = symbol.name
        elif symbol.kind == _FUNCTION and not symbol.is_weak:
            image.required.add(symbol.name)
    _read_relocations(image, symbols, table("DT_RELA", "DT_RELASZ") + table("DT_JMPREL", "DT_PLTRELSZ"))
    image.pointers += [int.from_bytes(read(slot, 8), "little") for slot in _unpack(table("DT_RELR", "DT_RELRSZ"))]


def _read_relocations(image: Image, symbols: _SymbolTable, table: bytes) -> None:
    # Large libraries have a million of these, which pyelftools would take a minute over.
    for slot, kind, symbol, addend in struct.iter_unpack("<QIIq", table):
        if kind in (_GLOBAL_DATA, _JUMP_SLOT):
            image.slots[slot] = symbols.symbol(symbol).name
        elif kind == _ABSOLUTE:
            image.pointers.append(symbols.symbol(symbol).name)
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
