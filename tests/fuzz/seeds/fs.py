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
_PLANS = 5
_CHANGES = -1
_WANTS_TICKETS, _WANTS_TARGET = 1 << 29, 1 << 30
_CREATE = os.O_RDWR | os.O_CREAT
_WITH_DESCRIPTOR, _FOR_EXECUTION = 0x08, 0x20
_NO_FOLLOW, _REMOVE_DIRECTORY = 0x100, 0x200
_AMONG_MOUNTS = 0x7F5A3C96 << 32
_LONG_NAME, _FOUR_LONG_NAMES = "{0}", "{1}"


def request(name: str, buffer: str | bytes = "", process: int = 0, **arguments: int) -> bytes:
    numbers = [arguments.pop(argument, 0) for argument in _OPERATIONS[f"fs_{name}"]["arguments"]]
    assert not arguments
    return step(
        list(_OPERATIONS).index(f"fs_{name}"), *numbers, *[0] * (6 - len(numbers)), process, rest=text(buffer, _WORDS)
    )


def _contents(mount: str, base: int = 0) -> Iterator[bytes]:
    yield request("open", f"{mount}/new", base=base, flags=_CREATE | os.O_EXCL | _WITH_DESCRIPTOR, mode=0o644, handle=1)
    yield request("open", f"{mount}/file", base=base, flags=os.O_RDWR | os.O_SYNC, handle=2)
    for handle in (1, 2):
        yield request("write", "text", handle=handle, size=4, offset=8)
        yield request("read", handle=handle, size=64)
    yield request("seek_data", handle=1, whence=os.SEEK_HOLE)
    yield request("allocate", handle=1, size=4096)
    yield request("truncate", handle=1, size=1 << 21)
    yield request("set_append", handle=1, append=1)
    yield from (request(name, handle=1) for name in ("hand_in", "sync", "sync_mount", "flush", "get_path"))
    yield step(_CLOSE, 1)


def _names(mount: str, process: int, base: int = 0) -> Iterator[bytes]:
    yield request("open", mount, base=base, handle=1)
    yield request("make_directory", f"{mount}/new", process, base=base, mode=0o2775)
    yield request("open", "/new", process, base=1, handle=2)
    yield request("make_node", "/new/fifo", process, base=1, mode=stat.S_IFIFO | 0o600)
    yield request("open", "/fifo", process, base=2, handle=3)
    yield request("symlink", "../file\0/link", process, base=2)
    yield request("look", "/link", process, base=2, flags=_NO_FOLLOW | _WANTS_TARGET)
    yield request("link", f"{mount}/file\0/file", process, base=base, new_base=2)
    yield request("rename", f"{mount}/new\0/dir/new", process, base=base, new_base=1)
    yield request("list", handle=2, size=4096)
    yield request("open_parent", base=2, handle=4)
    yield request("get_path", handle=4)
    yield request("remove", f"{mount}/dir/new/file", process, base=base)


def _attributes(path: str, process: int, base: int = 0) -> Iterator[bytes]:
    yield request("change_owner", path, base=base, user=1, group=2)
    yield from (request("change_mode", path, process, base=base, mode=mode) for mode in (0o4711, 0o711))
    yield request("set_times", path, process, base=base, access_seconds=1, modify_nanos=(1 << 30) - 1)
    yield request("access", path, process, base=base, mode=os.W_OK)
    yield from (request(name, path, process, base=base) for name in ("look", "stat_filesystem"))
    yield request("set_attribute", f"{path}\0user.a\0value", process, base=base, size=5)
    yield request("get_attribute", f"{path}\0user.a", process, base=base, size=64)
    yield request("list_attributes", path, process, base=base)
    yield request("remove_attribute", f"{path}\0user.a", process, base=base)


def _access_lists(path: str, base: int = 0) -> Iterator[bytes]:
    names = f"{path}\0system.posix_acl_access\0".encode()
    for user in (0, 1, 1000):
        entries = ((1, 7, -1), (2, 5, user), (4, 5, -1), (16, 5, -1), (32, 0, -1))  # owner, user, group, mask, others
        value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
        yield request("set_attribute", names + value, base=base, size=len(value))
    yield request("get_attribute", names, base=base, size=64)
    yield request("remove_attribute", names, base=base)


def _tickets(mount: str) -> Iterator[bytes]:
    yield request("watch_names", wants_descriptor=1)
    for name in ("", "/file", "/dir", "/new", "/link/file", "/hidden"):
        yield request("look", mount + name, flags=_WANTS_TICKETS | _WANTS_TARGET)
    yield request("look_ahead", f"{mount}\0file\0link\0hidden\0new", count=4)
    yield request("look_ahead", f"{mount}\0file\0link\0hidden\0dir", count=4, wants_bytes=1)
    yield request("remove", f"{mount}/file", flags=_WANTS_TICKETS)
    yield request("catch_up")


def _removed_directory(mount: str, base: int = 0) -> Iterator[bytes]:
    """Its handle follows the rename of the next one with its name, and its parent does not."""
    yield request("make_directory", f"{mount}/dir/new", base=base, mode=0o755)
    yield request("open", f"{mount}/dir/new", base=base, handle=1)
    yield request("remove", f"{mount}/dir/new", base=base, flags=_REMOVE_DIRECTORY)
    yield request("make_directory", f"{mount}/dir/new", base=base, mode=0o755)
    yield request("rename", f"{mount}/dir/new\0{mount}/new", base=base, new_base=base)
    yield request("open_parent", base=1, handle=2)
    yield request("open", "/view", base=2, flags=_CREATE, handle=3)


def _removals() -> Iterator[bytes]:
    """In an upper layer, where some of them would take a hidden path or a mount along."""
    yield request("remove", "/overlay/dir", base=_CHANGES, flags=_REMOVE_DIRECTORY)
    for path in ("/overlay/new", "/overlay/dir", "/overlay/dir/view", "/overlay/hidden", "/overlay/outside"):
        yield request("make_node", path, base=_CHANGES, mode=stat.S_IFCHR)
        yield request("rename", f"/overlay/link\0{path}", base=_CHANGES, new_base=_CHANGES)
        yield request("make_directory", path, base=_CHANGES, mode=0o755)
        yield request("set_attribute", f"{path}\0user.overlay.opaque\0y", base=_CHANGES, size=1)


def _locks() -> Iterator[bytes]:
    whole = struct.pack("<hh4xqqi", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    yield request("open", "/work/file", flags=os.O_RDWR, handle=1)
    yield request("lock_range", whole, handle=1, owner=2, command=fcntl.F_OFD_SETLK)
    yield request("lock_range", whole, handle=1, owner=3, command=fcntl.F_OFD_GETLK)
    yield request("lock_range", handle=1, owner=2, command=fcntl.F_OFD_SETLK, wants_descriptor=1)
    yield request("lock_file", handle=1, command=fcntl.LOCK_EX)
    yield request("release_ranges", handle=1, owner=2)


def _watches(path: str) -> Iterator[bytes]:
    yield request("create_watcher", handle=1, endpoint=8)
    yield request("add_watch", path, handle=1, mask=0xFFF)
    yield request("make_directory", f"{path}/new", mode=0o755)
    yield request("add_private_watch", handle=1, file=7, mask=0xFFF)
    yield request("tell_event", file=7, mask=2)
    yield from (request("read_events", handle=1, size=size) for size in (0, 4096))
    yield request("remove_watch", handle=1, watch=1)


def _reading(*paths: str) -> Iterator[bytes]:
    yield request("open", "/work/dir", handle=1)
    for path in paths:
        yield request("open", path, handle=2, ahead=4096)
        yield request("read", handle=2, size=4096)
        yield request("list", handle=2, size=4096)
        yield request("look", path, flags=_NO_FOLLOW | _WANTS_TARGET)


def _others() -> Iterator[bytes]:
    yield request("create_memory_file", "name", handle=1, can_be_sealed=1, size=4096)
    yield request("seal", handle=1, adds=1, seals=fcntl.F_SEAL_GROW)
    yield request("write", "text", handle=1, size=4)
    yield request("look", "/proc/2/fd/0")
    yield request("open", "/data/file", flags=_FOR_EXECUTION, handle=5)
    yield request("open", "/work", flags=os.O_TMPFILE | os.O_RDWR, handle=6)
    yield from (
        request("bind_socket", f"{mount}/bound", mode=0o700, type=1, channel=4) for mount in ("/sockets", "/data")
    )
    yield from (request("offer_socket", f"{mount}/socket", channel=4) for mount in ("/sockets", "/data"))
    yield from (request(name) for name in ("sync_mappings", "next_disk"))


def _listings() -> Iterator[bytes]:
    for path in ("/", "/data", "/data/dir", "/etc", "/work", "/overlay"):
        yield request("open", path, handle=1)
        yield from (request("list", handle=1, size=size, position=_AMONG_MOUNTS) for size in (32, 8192))
        yield request("list", handle=1, size=8192)
        yield request("remove", path, flags=_REMOVE_DIRECTORY)


def _long_paths() -> Iterator[bytes]:
    yield request("make_directory", f"/work{_LONG_NAME}", mode=0o755)
    yield request("open", f"/work{_LONG_NAME}", handle=1)
    yield request("symlink", f"/work/new{_FOUR_LONG_NAMES * 4}\0/work/new")
    yield request("look", f"/work/new{_FOUR_LONG_NAMES * 4}")
    yield request("open", _FOUR_LONG_NAMES * 4, base=1, flags=_CREATE, handle=2)


def _series() -> Iterator[Iterator[bytes]]:
    for mount in ("/work", "/overlay", "/data", "/audited"):
        yield from (_contents(mount), _names(mount, 1), _attributes(f"{mount}/file", 1), _watches(mount))
    yield from (_contents("/overlay", _CHANGES), _names("/overlay", 0, _CHANGES), _removals())
    yield from (_attributes("/overlay/file", 0, _CHANGES), _removed_directory("/overlay", _CHANGES))
    yield from (_access_lists("/work/file"), _access_lists("/overlay/file", _CHANGES))
    yield from (_tickets("/work"), _tickets("/data"), _removed_directory("/work"))
    yield _reading("/data/outside", "/sockets/outside", "/overlay/outside")
    yield _reading("/data/empty", "/proc/cpuinfo", "/proc/2/task")
    yield from (
        _locks(),
        _others(),
        _listings(),
        _long_paths(),
        _attributes("/work/dir", 0),
    )
    yield _reading("/", "/data/dir", "/etc/view", "/data/fifo", "/work/link", "/data/dir/link", "/work/hidden/file")
    flags = [scribble(_SCRIBBLE, table, 0, 0, b"\t") for table in (7, 10)]  # A flag is neither 0 nor 1.
    yield iter((*flags, *_reading("/proc/net/if_inet6", "/proc/2/stat")))
    yield _reading("/dev", "/tmp", "/overlay/file", "/overlay/hidden/file", "/work/dir/..")
    yield _reading("/proc", "/proc/2/fd", "/proc/net", "/proc/net/if_inet6", "/proc/mounts", "/proc/2/root")
    yield _reading("/proc/1", "/proc/1/task", "/proc/1/task/1/stat", "/proc/1/environ", "/proc/1/exe")
    yield _reading("/proc/stat", "/proc/meminfo", "/proc/2/comm", "/proc/2/io", "/proc/2/fdinfo", "/proc/2/fdinfo/0")
    yield _reading("/sys", "/sys/fs/cgroup", "/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu.max/file", "/sys/new")
    yield _reading("/proc/net/tcp", "/proc/2/net", "/proc/2/net/unix")
    yield _reading("/proc/2/maps", "/proc/2/status", "/proc/2/task/2/stat", "/proc/2/mountinfo", "/proc/2/cwd")


def seeds() -> Iterator[bytes]:
    for series in map(b"".join, _series()):
        yield from (step(plan) + series for plan in range(_PLANS))
