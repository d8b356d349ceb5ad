"""Finds the file that the kernel itself opens to run a program, and that no syscall names."""

import os

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

_SCRIPT_LINE_SIZE = 256
_PATH_MAX = 4096


def interpreter_of(program: str) -> list[str]:
    """A script's interpreter with its arguments, or an ELF file's loader. Empty if there is neither."""
    if not os.path.isfile(program):
        return []
    try:
        with open(program, "rb") as file:
            start = file.readline(_SCRIPT_LINE_SIZE)
            if start.startswith(b"#!"):
                return list(map(os.fsdecode, start[2:].partition(b"\0")[0].split()))
            for segment in ELFFile(file).iter_segments("PT_INTERP"):
                file.seek(segment["p_offset"])
                return [os.fsdecode(file.read(_PATH_MAX).partition(b"\0")[0])]
    except (OSError, ELFError, ValueError, OverflowError):
        pass
    return []
