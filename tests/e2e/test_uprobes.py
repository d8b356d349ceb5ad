"""A monitoring tool's probe on a file of the host does not disturb a workload that runs that file."""

import ctypes
import os
import signal
import struct
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from tests.support.identity import needs_root

SOURCE = Path("/sys/bus/event_source/devices/uprobe/type")
PERF_EVENT_OPEN = 298

pytestmark = [needs_root, pytest.mark.skipif(not SOURCE.exists(), reason="this kernel has no uprobes")]


def offset_of(program, name):
    with program.open("rb") as file:
        elf = ELFFile(file)
        (symbol,) = elf.get_section_by_name(".symtab").get_symbol_by_name(name)
        return next(elf.address_offsets(symbol["st_value"]))


@contextmanager
def probe(program, name, on_return):
    """For every process, as such tools do. Yields a function that counts the hits."""
    path = ctypes.create_string_buffer(bytes(program))
    kind, place = int(SOURCE.read_text()), offset_of(program, name)
    attributes = struct.pack("IIQ40xQQ", kind, 72, on_return, ctypes.addressof(path), place)
    libc = ctypes.CDLL(None, use_errno=True)
    with ExitStack() as stack:
        counters = []
        for cpu in os.sched_getaffinity(0):
            counter = libc.syscall(PERF_EVENT_OPEN, attributes, -1, cpu, -1, 0)
            assert counter >= 0, os.strerror(ctypes.get_errno())
            stack.callback(os.close, counter)
            counters.append(counter)
        yield lambda: sum(struct.unpack("Q", os.read(counter, 8))[0] for counter in counters)


@pytest.mark.also_under("host-proxy")
@pytest.mark.always_under("host-proxy")
@pytest.mark.parametrize("on_return", [False, True], ids=["uprobe", "uretprobe"])
def test_a_probed_program_runs_as_usual(sandbox, programs, sources, on_return):
    program = programs.c(sources / "probed.c")
    with probe(program, "probed", on_return) as hits:
        result = sandbox().run(program)
        assert (result.stdout, result.stderr) == (4 * "250\n", "")
        assert result.status == 128 + signal.SIGTRAP
        assert hits() == 1000
