"""Ordinary uses of every request, under each of the harness's plans."""

import fcntl
import os
import stat
import struct
from collections.abc import Iterator

from ruamel.yaml import YAML

from tests.fuzz.catalogue import ROOT
from tests.fuzz.seeds.steps import scribble, step, text, words_of

_WORDS = words_of("fs")
_OPERATIONS = YAML(typ="safe").load(ROOT / "policies/syscalls.yaml")["operations"]
_SCRIBBLE, _CLOSE = len(_OPERATIONS) + 1, len(_OPERATIONS) + 2
_PLANS = 4
_CREATE = os.O_RDWR | os.O_CREAT
_WITH_DESCRIPTOR, _FOR_EXECUTION = 0x08, 0x20
_REMOVE_DIRECTORY = 0x200
_AMONG_MOUNTS = 0x7F5A3C96 << 32
_LONG_NAME, _FOUR_LONG_NAMES = "{0}", "{1}"


def request(name: str, buffer: str | bytes = "", process: int = 0, **arguments: int) -> bytes:
    numbers = [arguments.pop(argument, 0) for argument in _OPERATIONS[f"fs_{name}"]["arguments"]]
    assert not arguments
    return step(
        list(_OPERATIONS).index(f"fs_{name}"), *numbers, *[0] * (6 - len(numbers)), process, rest=text(buffer, _WORDS)
    )


def _contents(mount: str) -> Iterator[bytes]:
    yield request("open", f"{mount}/new", flags=_CREATE | os.O_EXCL | _WITH_DESCRIPTOR, mode=0o644, handle=1)
    yield request("open", f"{mount}/file", flags=os.O_RDWR | os.O_SYNC, handle=2)
    for handle in (1, 2):
        yield request("write", "text", handle=handle, size=4, offset=8)
        yield request("read", handle=handle, size=64)
    yield request("seek_data", handle=1, whence=os.SEEK_HOLE)
    yield request("allocate", handle=1, size=4096)
    yield request("truncate", handle=1, size=1 << 21)
    yield request("set_append", handle=1, append=1)
    yield from (request(name, handle=1) for name in ("hand_in", "sync", "sync_mount", "get_path"))
    yield step(_CLOSE, 1)


def _names(mount: str, process: int) -> Iterator[bytes]:
    yield request("open", mount, handle=1)
    yield request("make_directory", f"{mount}/new", process, mode=0o2775)
    yield request("open", "new", process, base=1, handle=2, restrictions=8)
    yield request("make_node", f"{mount}/new/fifo", process, mode=stat.S_IFIFO | 0o600)
    yield request("open", "fifo", process, base=2, handle=3)
    yield request("symlink", f"{mount}/new/link\0../file", process)
    yield request("read_link", f"{mount}/new/link", process)
    yield request("link", f"{mount}/file\0{mount}/new/file", process)
    yield request("rename", f"{mount}/new\0{mount}/dir/new", process)
    yield request("list", handle=2, size=4096)
    yield request("remove", f"{mount}/dir/new/file", process)


def _attributes(path: str, process: int) -> Iterator[bytes]:
    yield request("change_owner", path, user=1, group=2)
    yield request("change_mode", path, process, mode=0o4711)
    yield request("set_times", path, process, access_seconds=1, modify_nanos=(1 << 30) - 1)
    yield request("access", path, process, mode=os.W_OK)
    yield from (request(name, path, process) for name in ("stat", "stat_filesystem"))
    yield request("set_attribute", f"{path}\0user.a\0value", process, size=5)
    yield request("get_attribute", f"{path}\0user.a", process, size=64)
    yield request("list_attributes", path, process)
    yield request("remove_attribute", f"{path}\0user.a", process)


def _locks() -> Iterator[bytes]:
    whole = struct.pack("<hh4xqqi", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    yield request("open", "/work/file", flags=os.O_RDWR, handle=1)
    yield request("lock_range", whole, handle=1, owner=2, command=fcntl.F_OFD_SETLK)
    yield request("lock_range", whole, handle=1, owner=3, command=fcntl.F_OFD_GETLK)
    yield request("lock_file", handle=1, command=fcntl.LOCK_EX)
    yield request("release_ranges", handle=1, owner=2)


def _watches(path: str) -> Iterator[bytes]:
    yield request("create_watcher", handle=1, endpoint=8)
    yield request("add_watch", path, handle=1, mask=0xFFF)
    yield request("make_directory", f"{path}/new", mode=0o755)
    yield from (request("read_events", handle=1, size=size) for size in (0, 4096))
    yield request("remove_watch", handle=1, watch=1)


def _reading(*paths: str) -> Iterator[bytes]:
    yield request("open", "/work/dir", handle=1)
    yield scribble(_SCRIBBLE, 5, 0, 0, b"\1")  # The first terminal exists.
    for path in paths:
        yield request("open", path, handle=2, ahead=4096)
        yield request("read", handle=2, size=4096)
        yield request("list", handle=2, size=4096)
        yield request("read_link", path)


def _others() -> Iterator[bytes]:
    yield request("create_memory_file", "name", handle=1, can_be_sealed=1, size=4096)
    yield request("seal", handle=1, adds=1, seals=fcntl.F_SEAL_GROW)
    yield request("read_link", "/proc/2/fd/0")
    yield request("open", "/data", handle=2)
    yield request("open_ahead", struct.pack("<I52sI52s", 3, b"file", 4, b"dir"), base=2, count=2)
    yield request("open", "/data/file", flags=_FOR_EXECUTION, handle=5)
    yield request("open", "/tmp", flags=os.O_TMPFILE | os.O_RDWR, handle=6)
    yield from (request("offer_socket", f"{mount}/socket", channel=4) for mount in ("/sockets", "/data"))
    yield from (request(name) for name in ("sync_mappings", "next_disk"))


def _listings() -> Iterator[bytes]:
    for path in ("/", "/data", "/data/dir", "/etc", "/work"):
        yield request("open", path, handle=1)
        yield from (request("list", handle=1, size=size, position=_AMONG_MOUNTS) for size in (32, 8192))
        yield request("list", handle=1, size=8192)
        yield request("remove", path, flags=_REMOVE_DIRECTORY)


def _long_paths() -> Iterator[bytes]:
    yield request("make_directory", f"/tmp{_LONG_NAME}", mode=0o755)
    yield request("open", f"/tmp{_LONG_NAME}", handle=1)
    yield request("symlink", f"/tmp/new\0/tmp/new{_FOUR_LONG_NAMES * 4}")
    yield request("stat", f"/tmp/new{_FOUR_LONG_NAMES * 4}")
    yield request("open", f".{_FOUR_LONG_NAMES * 4}", base=1, flags=_CREATE, handle=2)


def _series() -> Iterator[Iterator[bytes]]:
    for mount in ("/work", "/tmp", "/data", "/audited"):
        yield from (_contents(mount), _names(mount, 1), _attributes(f"{mount}/file", 1), _watches(mount))
    yield _reading("/data/empty", "/proc/cpuinfo", "/proc/2/task")
    yield from (
        _locks(),
        _others(),
        _listings(),
        _long_paths(),
        _attributes("/work/dir", 0),
        _attributes("/dev/pts/0", 0),
    )
    yield _reading("/", "/data/dir", "/etc/view", "/data/fifo", "/work/link", "/data/dir/link", "/work/hidden/file")
    flags = [scribble(_SCRIBBLE, table, 0, 0, b"\t") for table in (7, 10)]  # Two flags are neither 0 nor 1.
    yield iter((*flags, *_reading("/proc/net/if_inet6", "/proc/2/stat")))
    yield _reading("/dev", "/dev/pts", "/dev/pts/0", "/dev/ptmx", "/dev/null", "/dev/stdin/..")
    yield _reading("/proc", "/proc/self/fd", "/proc/net", "/proc/net/if_inet6", "/proc/mounts", "/proc/2/root")
    yield _reading("/proc/net/tcp", "/proc/2/net", "/proc/2/net/unix")
    yield _reading("/proc/2/maps", "/proc/2/status", "/proc/thread-self/stat", "/proc/2/mountinfo", "/proc/2/cwd")


def seeds() -> Iterator[bytes]:
    for series in map(b"".join, _series()):
        yield from (step(plan) + series for plan in range(_PLANS))
