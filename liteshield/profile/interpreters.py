"""Finds the file that the kernel itself opens to run a program, and that no syscall names."""

import os
import struct
from typing import IO, NamedTuple

_SCRIPT_LINE_SIZE = 256
_PATH_MAX = 4096
_PT_INTERP = 3


class _Layout(NamedTuple):
    """Importing pyelftools for these five numbers would take a tenth of `lint`'s time."""

    header: struct.Struct
    """The offset of the table of segments, the size of an entry, and their count."""
    segment: struct.Struct
    """Its type and its offset."""


# By the magic number, the class and the byte order.
_LAYOUTS = {
    b"\x7fELF\x01\x01": _Layout(struct.Struct("<28xI10xHH"), struct.Struct("<II")),
    b"\x7fELF\x02\x01": _Layout(struct.Struct("<32xQ14xHH"), struct.Struct("<I4xQ")),
}


def interpreter_of(program: str) -> list[str]:
    """A script's interpreter with its arguments, or an ELF file's loader. Empty if there is neither."""
    if not os.path.isfile(program):
        return []
    try:
        with open(program, "rb") as file:
            start = file.readline(_SCRIPT_LINE_SIZE)
            if start.startswith(b"#!"):
                return list(map(os.fsdecode, start[2:].partition(b"\0")[0].split()))
            layout = _LAYOUTS.get(start[:6])
            return _loader(file, layout) if layout else []
    except (OSError, struct.error, ValueError, OverflowError):
        return []


def _loader(file: IO[bytes], layout: _Layout) -> list[str]:
    table, entry_size, count = layout.header.unpack(_read(file, 0, layout.header.size))
    for index in range(count):
        kind, offset = layout.segment.unpack(_read(file, table + index * entry_size, layout.segment.size))
        if kind == _PT_INTERP:
            return [os.fsdecode(_read(file, offset, _PATH_MAX).partition(b"\0")[0])]
    return []


def _read(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)
