"""Finds the file that the kernel itself opens to run a program, and that no syscall names."""

import os
from typing import BinaryIO

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

_SCRIPT_LINE_SIZE = 256
_PATH_MAX = 4096


def interpreter(program: str) -> str | None:
    """A script's interpreter, or an ELF file's loader."""
    if not os.path.isfile(program):
        return None
    try:
        with open(program, "rb") as file:
            start = file.readline(_SCRIPT_LINE_SIZE)
            words = start[2:].split() if start.startswith(b"#!") else _loaders(file)
    except (OSError, ELFError):
        return None
    return (os.fsdecode(words[0].partition(b"\0")[0]) or None) if words else None


def _loaders(file: BinaryIO) -> list[bytes]:
    for segment in ELFFile(file).iter_segments():
        if segment["p_type"] == "PT_INTERP":
            file.seek(segment["p_offset"])
            return [file.read(_PATH_MAX)]
    return []
