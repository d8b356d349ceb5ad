"""Measures how much code each trusted program links, for the table that `make docs` writes.

It reads the linker's maps. Lines are those of the linked sources and of the headers that they include, generated
ones too. A library that comes without its source can only be measured in machine code.
"""

import functools
import json
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
NATIVE = ROOT / "native"

PROGRAMS = {
    "liteshield": "each command, up to Python or a cached plan's launcher",
    "launcher": "every sandbox",
    "core-service": "the userspace and kvm engines",
    "fs-service": "the same",
    "net-service": "a published port, a way out, a peer socket or a host socket",
    "fs-stored-service": "a volume or a plugin, in place of `fs-service`",
    "net-stack-service": "`mode: stack`, in place of `net-service`",
    "nat-service": "`mode: stack` without a tap",
    "host-init": "the host engine",
    "host-broker": "the same",
    "switch-broker": "each container of `liteshield switch`",
    "volume-checker": "`liteshield volume check`",
}
_ARCHIVES = {"libext2fs.a": "libext2fs", "libcom_err.a": "libext2fs", "libc.a": "C library"}
_CODE = re.compile(r"^ \.text\S*\s+0x[0-9a-f]+\s+(0x[0-9a-f]+) \S*/(lib\w+\.a)\(", re.MULTILINE)


def link_map(program: str) -> Path:
    return BUILD / "native" / f"{program}.map"


def linked_sources(program: str) -> list[Path]:
    """Ours and lwIP's."""
    objects = set(re.findall(r"native/\S+\.c\.o\b", link_map(program).read_text()))
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    return sorted((BUILD / entry["file"]).resolve() for entry in entries if entry["output"] in objects)


def _with_headers(sources: list[Path]) -> set[Path]:
    found = set(sources)
    waiting = list(sources)
    while waiting:
        names = re.findall(r'^#include "(.+)"', waiting.pop().read_text(), re.MULTILINE)
        candidates = (folder / name for name in names for folder in (NATIVE, BUILD / "templates"))
        headers = set(filter(Path.is_file, candidates)) - found
        found |= headers
        waiting += headers
    return found


def _lines(paths: set[Path]) -> int:
    return sum(path.read_bytes().count(b"\n") for path in paths)


def _row(program: str) -> str:
    sources = linked_sources(program)
    ours = [source for source in sources if source.is_relative_to(NATIVE)]
    code = Counter[str]()
    for size, archive in _CODE.findall(link_map(program).read_text()):
        code[_ARCHIVES.get(archive, "")] += int(size, 16)
    figures = (
        _lines(_with_headers(ours)),
        _lines(set(sources) - set(ours)),
        code["libext2fs"] // 1024,
        code["C library"] // 1024,
    )
    cells = " | ".join(f"{figure:,}" for figure in figures)
    return f"| `{program}` | {PROGRAMS[program]} | {cells} |"


@functools.cache
def table() -> list[str]:
    return [
        "| program | runs for | our C, lines | lwIP, lines | libext2fs, KiB of code | C library, KiB of code |",
        "|---|---|---:|---:|---:|---:|",
        *(_row(program) for program in PROGRAMS if link_map(program).exists()),
    ]
