"""Finds which variables a workload's programs, libraries, scripts and settings name.

Reading a variable makes no syscall, so a tracer cannot see it. But the program nearly always holds its name.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator

_BLOCK = 4 << 20
_OVERLAP = 1024
_LARGEST_FILE = 512 << 20
_MOST_BYTES = 2 << 30
_SHORTEST_IN_BINARY = 4
"""Shorter names occur in machine code by chance."""


def mentioned(names: Iterable[str], command: Iterable[str], files: Iterable[str]) -> set[str]:
    wanted = set(names)
    missing = {name for name in wanted if not _names(os.fsencode(" ".join(command)), name)}
    budget = _MOST_BYTES
    for block in (block for path in files for block in _blocks(path)):
        if not missing or budget <= 0:
            break
        budget -= len(block)
        shortest = _SHORTEST_IN_BINARY if b"\0" in block else 1
        missing -= {name for name in missing if len(name) >= shortest and _names(block, name)}
    return wanted - missing


def _names(text: bytes, name: str) -> bool:
    """Go and Rust store strings end to end, so a name in capitals may touch small letters."""
    word = re.escape(os.fsencode(name))
    letter = rb"[A-Z0-9_]" if name.isupper() else rb"\w"
    # With the word first, the search skips ahead to it.
    return bool(re.search(b"%s(?<!%s%s)(?!%s)" % (word, letter, word, letter), text))


def _blocks(path: str) -> Iterator[bytes]:
    with contextlib.suppress(OSError):
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode) or found.st_size > _LARGEST_FILE:
            return
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb", buffering=0) as file:
            for start in range(0, found.st_size, _BLOCK):
                yield os.pread(file.fileno(), _BLOCK + _OVERLAP, start)
