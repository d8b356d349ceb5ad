"""What /proc says about a running process. Listings are empty for one that has ended."""

import contextlib
import os
import socket
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from liteshield.profile.record.addresses import Endpoint, unpack_address

_LISTENING = "0A"


class OpenSocket(NamedTuple):
    type: int
    local: Endpoint
    remote: Endpoint
    listens: bool


def status(task: int) -> dict[str, str]:
    lines = (line.partition(":") for line in Path(f"/proc/{task}/status").read_text(errors="replace").split("\n"))
    return {key: value.strip() for key, _, value in lines}


def identity(pid: int) -> tuple[int, int] | None:
    """The effective UID and GID."""
    try:
        fields = status(pid)
    except OSError:
        return None
    return int(fields["Uid"].split()[1]), int(fields["Gid"].split()[1])


def threads(pid: int) -> list[int]:
    return _numbers(f"/proc/{pid}/task")


def children(pid: int) -> list[int]:
    return _by_parent()[pid]


def descendants(pid: int) -> list[int]:
    by_parent = _by_parent()
    found = by_parent.pop(pid, [])
    for process in found:
        found += by_parent.pop(process, [])
    return found


def _by_parent() -> defaultdict[int, list[int]]:
    found = defaultdict(list)
    for process in _numbers("/proc"):
        if fields := _read(f"/proc/{process}/stat").rpartition(")")[2].split():
            found[int(fields[1])].append(process)
    return found


def link(pid: int, name: str) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return None


def descriptors(pid: int) -> Iterator[tuple[int, str, int]]:
    """Each descriptor with its target and its open flags."""
    for fd in _numbers(f"/proc/{pid}/fd"):
        target, flags = link(pid, f"fd/{fd}"), _read(f"/proc/{pid}/fdinfo/{fd}").partition("flags:")[2].split()
        if target and flags:
            yield fd, target, int(flags[0], 8)


def mapped_files(pid: int) -> Iterator[tuple[str, bool]]:
    """Each file with whether the mapping writes to it."""
    for fields in (line.split(maxsplit=5) for line in _read(f"/proc/{pid}/maps").split("\n")):
        if len(fields) == 6 and fields[5].startswith("/"):
            yield fields[5], "w" in fields[1] and "s" in fields[1]


def environment(pid: int) -> dict[str, str]:
    entries = (entry.partition("=") for entry in _read(f"/proc/{pid}/environ").split("\0"))
    return {name: value for name, equals, value in entries if name and equals}


def calls_in_progress(pid: int) -> set[int]:
    words = (_read(f"/proc/{pid}/task/{task}/syscall").partition(" ")[0] for task in threads(pid))
    return {int(word) for word in words if word.isdigit()}


def internet_sockets(pid: int) -> dict[str, OpenSocket]:
    """Those of the process's network namespace, by the target of a descriptor's link."""
    found = {}
    for table in ("tcp", "tcp6", "udp", "udp6"):
        kind = socket.SOCK_STREAM if table.startswith("tcp") else socket.SOCK_DGRAM
        for fields in map(str.split, _read(f"/proc/{pid}/net/{table}").splitlines()[1:]):
            local, remote = map(_endpoint, fields[1:3])
            found[f"socket:[{fields[9]}]"] = OpenSocket(kind, local, remote, fields[3] == _LISTENING)
    return found


def _endpoint(text: str) -> Endpoint:
    address, _, port = text.partition(":")
    packed = b"".join(struct.pack("=I", int(address[start : start + 8], 16)) for start in range(0, len(address), 8))
    return Endpoint(unpack_address(packed), int(port, 16))


def _numbers(folder: str) -> list[int]:
    with contextlib.suppress(OSError):
        return [int(name) for name in os.listdir(folder) if name.isdigit()]
    return []


def _read(path: str) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(Path(path).read_bytes())
    return ""
