"""The modules that are compared."""

from pathlib import Path

PYTHON = "/usr/bin/python3"
SUITE = Path("/usr/lib/python3.11/test")
# What Debian's package leaves out. scripts/setup-sqlite-tests puts it here.
ADDITIONS = Path(__file__).parents[2] / "build/cpython-additions"

# The slowest first, so that they do not hold up the end of a run.
MODULES = (
    *("test_multiprocessing_fork", "test_socket", "test_signal", "test_subprocess", "test_io", "test_asyncio"),
    *("test_selectors", "test_threading", "test_poll", "test_ssl", "test_select", "test_os", "test_posix"),
    *("test_sqlite3", "test_shutil", "test_tempfile", "test_mmap", "test_epoll", "test_fcntl", "test_pty"),
)


def parts_of(module: str) -> list[str]:
    """A package's files run side by side, each in a process of its own."""
    files = sorted(file for folder in (SUITE, ADDITIONS) for file in (folder / module).glob("test_*.py"))
    return [f"{module}.{file.stem}" for file in files] or [module]
