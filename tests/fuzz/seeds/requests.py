"""Writes the steps of harness/requests.h, and has the series of them that suit any mount."""

import fcntl
import os
import stat
import struct
from collections.abc import Iterator

from ruamel.yaml import YAML

from tests.fuzz.catalogue import ROOT
from tests.fuzz.seeds.steps import step, text, words_of

_WORDS = words_of("requests", "harness")
_OPERATIONS = YAML(typ="safe").load(ROOT / "policies/syscalls.yaml")["operations"]
SCRIBBLE, CLOSE, _STORE, _FIRST_OWN = range(len(_OPERATIONS) + 1, len(_OPERATIONS) + 5)
WANTS_TARGET, FOR_EXECUTION = 1 << 30, 0x20
CREATE = os.O_RDWR | os.O_CREAT
NO_FOLLOW, REMOVE_DIRECTORY = 0x100, 0x200
NO_REPLACE, EXCHANGE = 1, 2
LONG_NAME, FOUR_LONG_NAMES = "{0}", "{1}"


def request(name: str, buffer: str | bytes = "", process: int = 0, **arguments: int) -> bytes:
    numbers = [arguments.pop(argument, 0) for argument in _OPERATIONS[f"fs_{name}"]["arguments"]]
    assert not arguments
    return step(
        list(_OPERATIONS).index(f"fs_{name}"), *numbers, *[0] * (6 - len(numbers)), process, rest=text(buffer, _WORDS)
    )


def own_step(kind: int, *numbers: int, rest: bytes = b"", content: str = "") -> bytes:
    return step(_FIRST_OWN + kind, *numbers, rest=rest + text(content, _WORDS))


def store(offset: int, content: str) -> bytes:
    """To the descriptor that was handed in last. Without any content, it sets the file's size."""
    return step(_STORE, offset, rest=text(content, _WORDS))


def contents(mount: str, base: int = 0) -> Iterator[bytes]:
    yield request("open", f"{mount}/new", base=base, flags=CREATE | os.O_EXCL, mode=0o644, handle=1)
    yield request("open", f"{mount}/file", base=base, flags=os.O_RDWR | os.O_SYNC, handle=2)
    for handle in (1, 2):
        yield request("write", "text", handle=handle, size=4, offset=8)
        yield request("read", handle=handle, size=64)
    yield request("seek_data", handle=1, whence=os.SEEK_HOLE)
    yield request("allocate", handle=1, size=4096)
    yield request("truncate", handle=1, size=1 << 21)
    yield request("set_append", handle=1, append=1)
    yield from (request(name, handle=1) for name in ("hand_in", "sync", "sync_mount", "flush", "get_path"))
    yield store(1, "text")
    yield step(CLOSE, 1)


def names(mount: str, process: int, base: int = 0) -> Iterator[bytes]:
    yield request("open", mount, base=base, handle=1)
    yield request("make_directory", f"{mount}/new", process, base=base, mode=0o2775)
    yield request("open", "/new", process, base=1, handle=2)
    yield request("make_node", "/new/fifo", process, base=1, mode=stat.S_IFIFO | 0o600)
    yield request("open", "/fifo", process, base=2, handle=3)
    yield request("symlink", "../file\0/link", process, base=2)
    yield request("look", "/link", process, base=2, flags=NO_FOLLOW | WANTS_TARGET)
    yield request("link", f"{mount}/file\0/file", process, base=base, new_base=2)
    yield request("rename", f"{mount}/new\0/dir/new", process, base=base, new_base=1)
    yield request("list", handle=2, size=4096)
    yield request("open_parent", base=2, handle=4)
    yield request("get_path", handle=4)
    yield request("remove", f"{mount}/dir/new/file", process, base=base)


def attributes(path: str, process: int, base: int = 0) -> Iterator[bytes]:
    yield request("change_owner", path, base=base, user=1, group=2)
    yield from (request("change_mode", path, process, base=base, mode=mode) for mode in (0o4711, 0o711))
    yield request("set_times", path, process, base=base, access_seconds=1, modify_nanos=(1 << 30) - 1)
    yield request("access", path, process, base=base, mode=os.W_OK)
    yield from (request(name, path, process, base=base) for name in ("look", "stat_filesystem"))
    yield request("set_attribute", f"{path}\0user.a\0value", process, base=base, size=5)
    yield request("get_attribute", f"{path}\0user.a", process, base=base, size=64)
    yield request("list_attributes", path, process, base=base)
    yield request("remove_attribute", f"{path}\0user.a", process, base=base)


def access_lists(path: str, base: int = 0) -> Iterator[bytes]:
    names = f"{path}\0system.posix_acl_access\0".encode()
    for user in (0, 1, 1000):
        entries = ((1, 7, -1), (2, 5, user), (4, 5, -1), (16, 5, -1), (32, 0, -1))  # owner, user, group, mask, others
        value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
        yield request("set_attribute", names + value, base=base, size=len(value))
    yield request("get_attribute", names, base=base, size=64)
    yield request("remove_attribute", names, base=base)


def removed_directory(mount: str, base: int = 0) -> Iterator[bytes]:
    """Its handle follows the rename of the next one with its name, and its parent does not."""
    yield request("make_directory", f"{mount}/dir/new", base=base, mode=0o755)
    yield request("open", f"{mount}/dir/new", base=base, handle=1)
    yield request("remove", f"{mount}/dir/new", base=base, flags=REMOVE_DIRECTORY)
    yield request("make_directory", f"{mount}/dir/new", base=base, mode=0o755)
    yield request("rename", f"{mount}/dir/new\0{mount}/new", base=base, new_base=base)
    yield request("open_parent", base=1, handle=2)
    yield request("open", "/view", base=2, flags=CREATE, handle=3)


def locks() -> Iterator[bytes]:
    whole = struct.pack("<hh4xqqi", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    yield request("open", "/work/file", flags=os.O_RDWR, handle=1)
    yield request("lock_range", whole, handle=1, owner=2, command=fcntl.F_OFD_SETLK)
    yield request("lock_range", whole, handle=1, owner=3, command=fcntl.F_OFD_GETLK)
    yield request("lock_range", handle=1, owner=2, command=fcntl.F_OFD_SETLK, wants_descriptor=1)
    yield request("lock_range", whole, handle=1, owner=4, command=fcntl.F_OFD_SETLK)
    yield request("lock_file", handle=1, command=fcntl.LOCK_EX)
    yield request("release_ranges", handle=1, owner=2)


def watches(path: str) -> Iterator[bytes]:
    yield request("create_watcher", handle=1, endpoint=8)
    yield request("add_watch", path, handle=1, mask=0xFFF)
    yield request("make_directory", f"{path}/new", mode=0o755)
    yield request("add_private_watch", handle=1, file=7, mask=0xFFF)
    yield request("tell_event", file=7, mask=2)
    yield from (request("read_events", handle=1, size=size) for size in (0, 4096))
    yield request("remove_watch", handle=1, watch=1)


def reading(*paths: str) -> Iterator[bytes]:
    yield request("open", "/work/dir", handle=1)
    for path in paths:
        yield request("open", path, handle=2, ahead=4096)
        yield request("read", handle=2, size=4096)
        yield request("list", handle=2, size=4096)
        yield request("look", path, flags=NO_FOLLOW | WANTS_TARGET)


def long_paths() -> Iterator[bytes]:
    yield request("make_directory", f"/work{LONG_NAME}", mode=0o755)
    yield request("open", f"/work{LONG_NAME}", handle=1)
    yield request("symlink", f"/work/new{FOUR_LONG_NAMES * 4}\0/work/new")
    yield request("look", f"/work/new{FOUR_LONG_NAMES * 4}")
    yield request("open", FOUR_LONG_NAMES * 4, base=1, flags=CREATE, handle=2)
