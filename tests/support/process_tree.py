"""Looks at a live sandbox's processes from outside, through /proc."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    started: str
    """Tells this process from a later one with the same ID."""

    def is_alive(self) -> bool:
        """A zombie counts as gone: it holds nothing, and whether orphans are reaped is up to the host's init."""
        with suppress(FileNotFoundError, ProcessLookupError):
            _, fields = _read_stat(Path(f"/proc/{self.pid}"))
            return fields[_STARTED] == self.started and fields[_STATE] not in "ZX"
        return False

    def activity(self) -> tuple[int, int]:
        """Context switches and CPU ticks so far, over all threads."""
        switches = ticks = 0
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            lines = (task / "status").read_text().splitlines()
            switches += sum(int(line.split()[1]) for line in lines if "ctxt_switches:" in line)
            _, fields = _read_stat(task)
            ticks += int(fields[_USER_TICKS]) + int(fields[_SYSTEM_TICKS])
        return switches, ticks


# Positions in /proc/PID/stat, counted from the field after the name.
_STATE, _PARENT, _USER_TICKS, _SYSTEM_TICKS, _STARTED = 0, 1, 11, 12, 19


def _read_stat(directory: Path) -> tuple[str, list[str]]:
    head, _, tail = (directory / "stat").read_text(errors="replace").rpartition(")")
    return head.partition("(")[2], tail.split()


def parent_of(pid: int) -> int:
    return int(_read_stat(Path(f"/proc/{pid}"))[1][_PARENT])


def process_tree(root: int) -> list[Process]:
    """`root` and its descendants, parents first."""
    parents: dict[Process, int] = {}
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            name, fields = _read_stat(directory)
            parents[Process(int(directory.name), name, fields[_STARTED])] = int(fields[_PARENT])
    tree = [process for process in parents if process.pid == root]
    for member in tree:
        tree.extend(process for process, parent in parents.items() if parent == member.pid)
    return tree
