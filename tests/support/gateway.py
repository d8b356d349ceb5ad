"""Looks for a gateway's secret in the processes of a live sandbox."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tests.support.process_tree import Process, process_tree
from tests.support.web import TOKEN


def holds_token(process: Process) -> bool:
    """Only the pages that are present are read, since most of a sandbox's addresses are never touched."""
    with open(f"/proc/{process.pid}/mem", "rb", 0) as memory, open(f"/proc/{process.pid}/pagemap", "rb", 0) as pages:
        for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines():
            start, end = (int(edge, 16) >> 12 for edge in line.split()[0].split("-"))
            flags = os.pread(pages.fileno(), (end - start) * 8, start * 8)[7::8] if "rw" in line.split()[1] else b""
            for run in re.finditer(rb"[\x80-\xff]+", flags):
                with suppress(OSError):
                    if TOKEN.encode() in os.pread(memory.fileno(), len(run[0]) << 12, start + run.start() << 12):
                        return True
    return False


def split(tree: list[Process]) -> tuple[list[Process], list[Process]]:
    """The processes of the workload's sandbox, and those of the gateway's."""
    launcher = next(each for each in tree if Path(f"/proc/{each.pid}/cmdline").read_bytes() == b"liteshield-gateway\0")
    gateways = process_tree(launcher.pid)
    return [process for process in tree if process not in gateways], gateways
