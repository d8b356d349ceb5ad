"""The modules that are compared: all that are installed, in the order in which they are worth running."""

import re
from pathlib import Path

PYTHON = "/usr/bin/python3"
SUITE = Path("/usr/lib/python3.11/test")
# What Debian's package leaves out. scripts/setup-sqlite-tests puts it here.
ADDITIONS = Path(__file__).parents[2] / "build/cpython-additions"

# These mostly wait, so they start first and do not hold up the end of a run.
_SLOWEST = (
    *("test_multiprocessing_fork", "test_multiprocessing_spawn", "test_multiprocessing_forkserver"),
    *("test_concurrent_futures", "test_socket", "test_signal", "test_subprocess", "test_io", "test_asyncio"),
)
# These packages run file by file: one is slow, and the other's own loader works only inside the installed suite.
_SPLIT = ("test_asyncio", "test_sqlite3")
_USES_THE_SYSTEM = re.compile(
    rb"\b(os_helper|script_helper|socket_helper|tempfile|subprocess|socket|select|signal|threading|fcntl|resource)\b"
)


def installed_modules() -> list[str]:
    """Those that use files, processes or sockets come before those that only compute."""
    sources = {
        path.stem: files
        for folder in (SUITE, ADDITIONS)
        for path in folder.glob("test_*")
        if (files := [path] if path.suffix == ".py" else list(path.glob("**/*.py")))
    }

    def rank(module: str) -> tuple[int, bool, str]:
        only_computes = not any(_USES_THE_SYSTEM.search(file.read_bytes()) for file in sources[module])
        return (*_SLOWEST, module).index(module), only_computes, module

    return sorted(sources, key=rank)


def parts_of(module: str) -> list[str]:
    """Parts run side by side, each in a process of its own."""
    if module not in _SPLIT:
        return [module]
    files = sorted(file for folder in (SUITE, ADDITIONS) for file in (folder / module).glob("test_*.py"))
    return [f"{module}.{file.stem}" for file in files]
