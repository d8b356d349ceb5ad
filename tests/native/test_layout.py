"""Includes point one way, and each program links only what its role needs."""

import re
from pathlib import Path

import pytest

from scripts.trusted_lines import PROGRAMS, link_map, linked_sources, table

ROOT = Path(__file__).resolve().parents[2]
NATIVE = ROOT / "native"

# Every folder may also include itself and ipc/.
MAY_INCLUDE = {
    "ipc": (),
    "lib": ("include",),
    "core": ("lib",),
    "fs": ("lib",),
    "net": ("lib",),
    "host": ("lib",),
    "launcher": ("lib",),
    "command": ("lib",),
    "optional/ext2": ("lib", "fs"),
    "optional/plugins": ("lib", "fs"),
    "optional/stack": ("lib", "net"),
    "include": (),
}
MAY_LINK = {
    "liteshield": ("command",),
    "launcher": ("launcher",),
    "core-service": ("core",),
    "fs-service": ("fs",),
    "net-service": ("net",),
    "fs-stored-service": ("fs", "optional/ext2", "optional/plugins"),
    "net-stack-service": ("net", "optional/stack"),
    "nat-service": ("optional/stack",),
    "host-init": ("host",),
    "host-broker": ("host",),
    "switch-broker": ("host",),
    "volume-checker": ("optional/ext2", "fs"),
}


def folder_of(path: Path) -> str:
    """A file in no folder of the table is an error."""
    if path.is_relative_to(ROOT / "runtime"):
        return "runtime"
    (folder,) = (folder for folder in MAY_INCLUDE if path.is_relative_to(NATIVE / folder))
    return folder


def includes_of(source: Path) -> list[Path]:
    """What the compiler could find, but for generated headers and those of libraries."""
    names = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.MULTILINE)
    candidates = (root / name for name in names for root in (source.parent, NATIVE, ROOT / "runtime"))
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def test_includes_point_one_way() -> None:
    sources = [path for top in (NATIVE, ROOT / "runtime") for path in top.rglob("*.[chS]")]
    edges = [(source, header) for source in sources for header in includes_of(source)]
    assert len(edges) > len(sources)
    wrong = [
        f"{source.relative_to(ROOT)} includes {header.relative_to(ROOT)}"
        for source, header in edges
        if folder_of(header) not in ("ipc", folder_of(source), *MAY_INCLUDE.get(folder_of(source), ()))
    ]
    assert wrong == []


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_links_only_its_own_folders(program: str) -> None:
    sources = linked_sources(program)
    folders = {folder_of(source) for source in sources if source.is_relative_to(NATIVE)}
    assert folders
    assert folders <= {"ipc", "lib", *MAY_LINK[program]}
    has_lwip = any(not source.is_relative_to(NATIVE) for source in sources)
    assert has_lwip == ("optional/stack" in MAY_LINK[program])
    assert program == "fs-stored-service" or "libext2fs.a(" not in link_map(program).read_text()


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_manual_says_how_many_lines_a_program_links(program: str) -> None:
    """To within a tenth. The machine code of libraries is the host's, and is not compared."""

    def lines_in(rows: list[str]) -> list[int]:
        (row,) = (row for row in rows if row.startswith(f"| `{program}` |"))
        return [int(cell.replace(",", "")) for cell in row.split("|")[3:5]]

    stated = lines_in((ROOT / "docs/internals/boundary.md").read_text().splitlines())
    assert stated == pytest.approx(lines_in(table()), rel=0.1), "run `make docs`"
