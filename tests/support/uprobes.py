"""Sets a uprobe, as a monitoring tool does, on a program that a test has built."""

import ctypes
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

_SOURCE = Path("/sys/bus/event_source/devices/uprobe/type")
_PERF_EVENT_OPEN = 298

needs_uprobes = pytest.mark.skipif(not _SOURCE.exists(), reason="this kernel has no uprobes")


def _offset_of(program: Path, name: str) -> int:
    with program.open("rb") as file:
        elf = ELFFile(file)
        (symbol,) = elf.get_section_by_name(".symtab").get_symbol_by_name(name)
        return next(elf.address_offsets(symbol["st_value"]))


@contextmanager
def probe(program: Path, name: str, on_return: bool = False, pid: int = -1) -> Iterator[Callable[[], int]]:
    """For every process, unless `pid` names one. Yields a function that counts the hits."""
    path = ctypes.create_string_buffer(bytes(program))
    kind, place = int(_SOURCE.read_text()), _offset_of(program, name)
    attributes = struct.pack("IIQ40xQQ", kind, 72, on_return, ctypes.addressof(path), place)
    libc = ctypes.CDLL(None, use_errno=True)
    with ExitStack() as stack:
        counters = []
        for cpu in os.sched_getaffinity(0):
            counter = libc.syscall(_PERF_EVENT_OPEN, attributes, pid, cpu, -1, 0)
            assert counter >= 0, os.strerror(ctypes.get_errno())
            stack.callback(os.close, counter)
            counters.append(counter)
        yield lambda: sum(struct.unpack("Q", os.read(counter, 8))[0] for counter in counters)
