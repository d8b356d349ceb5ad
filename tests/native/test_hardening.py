"""The trusted executables are built with the usual defences against a fault of their own."""

from pathlib import Path

import pytest
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_DT_FLAGS

from liteshield import resources

BUILD = Path(__file__).parents[2] / "build"
PROGRAMS = [f"native/{path.name}" for path in sorted(resources.native("programs").iterdir())]


@pytest.mark.parametrize("name", ["native/liteshield", "native/launcher", *PROGRAMS, "runtime/kvm/monitor"])
def test_it_moves_freezes_its_tables_guards_its_stack_and_runs_no_data(name):
    with (BUILD / name).open("rb") as file:
        program = ELFFile(file)
        (stack,) = program.iter_segments("PT_GNU_STACK")
        (dynamic,) = program.iter_segments("PT_DYNAMIC")
        (flags,) = dynamic.iter_tags("DT_FLAGS")
        writable = [each for each in (stack, *program.iter_segments("PT_LOAD")) if each["p_flags"] & P_FLAGS.PF_W]
        assert program["e_type"] == "ET_DYN"
        assert list(program.iter_segments("PT_GNU_RELRO"))
        assert flags["d_val"] & ENUM_DT_FLAGS["DF_BIND_NOW"]
        assert not any(each["p_flags"] & P_FLAGS.PF_X for each in writable)
        assert program.get_section_by_name(".symtab").get_symbol_by_name("__stack_chk_fail")
