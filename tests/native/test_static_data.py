"""Linux kills a program as it starts, without a word, if one of its segments is larger than the host's memory."""

import pytest
from elftools.elf.elffile import ELFFile

from liteshield import resources

FITS_A_HOST_OF_512_MIB = 400 << 20
PROGRAMS = [f"programs/{path.name}" for path in sorted(resources.native("programs").iterdir())]


@pytest.mark.parametrize("name", ["launcher", "runtime", "monitor", *PROGRAMS])
def test_it_can_start_on_a_small_host(name: str) -> None:
    with resources.native(name).open("rb") as file:
        assert max(segment["p_memsz"] for segment in ELFFile(file).iter_segments()) < FITS_A_HOST_OF_512_MIB
