"""What a guest does on a volume or a plugin's mount, which harness/fs_child.h puts at /work."""

import os
import stat
from collections.abc import Iterator

from tests.fuzz.seeds.requests import (
    CLOSE,
    CREATE,
    EXCHANGE,
    FOR_EXECUTION,
    LONG_NAME,
    NO_REPLACE,
    REMOVE_DIRECTORY,
    attributes,
    contents,
    long_paths,
    names,
    reading,
    removed_directory,
    request,
    store,
    watches,
)
from tests.fuzz.seeds.steps import step

READ_ONLY, ORDINARY_USER, WITH_USERS = 1, 2, 4
KEEP_SIZE, PUNCH = 1, 3


def mappings() -> Iterator[bytes]:
    yield request("open", "/work/file", flags=os.O_RDWR, handle=1)
    yield from (request("hand_in", handle=1), store(2, "text"), request("read", handle=1, size=512))
    yield request("write", "text", handle=1, size=4, offset=5000)
    yield request("allocate", handle=1, size=9000)
    yield request("allocate", handle=1, mode=PUNCH, offset=1, size=8500)
    yield from (store(4100, "text"), request("sync_mappings"), request("truncate", handle=1, size=4102))
    yield from (store(1, "text"), request("set_times", "/work/file"), step(CLOSE, 1))
    yield request("open", "/work/new", flags=CREATE, mode=0o644, handle=2)
    yield from (request("hand_in", handle=2), request("remove", "/work/new"), step(CLOSE, 2))
    yield request("open", "/work/file", flags=os.O_RDWR | os.O_TRUNC, handle=1)
    yield request("open", "/work/file", flags=FOR_EXECUTION, handle=2)
    yield from (request("hand_in", handle=2), request("hand_in", handle=1), store(0, "text"))


def _nameless_files() -> Iterator[bytes]:
    for handle in (1, 2, 3):
        yield request("open", "/work/dir", flags=os.O_TMPFILE | os.O_RDWR, mode=0o600, handle=handle)
        yield request("write", "text", handle=handle, size=4)
    yield request("link", "\0/work/new", base=1)
    yield request("change_mode", base=2, mode=0o644)
    yield request("set_attribute", "\0user.a\0value", base=2, size=3000)
    yield step(CLOSE, 2)


def _renames() -> Iterator[bytes]:
    yield from (request("make_directory", f"/work{path}", mode=0o755) for path in ("/new", "/new/dir", "/data"))
    yield request("make_node", "/work/new/fifo", mode=stat.S_IFIFO | 0o600)
    yield request("open", "/work/file", handle=1)
    pairs = ("/new", "/new/dir/new"), ("/new/dir", "/new"), ("/new/dir", "/dir"), ("/file", "/link"), ("/data", "/new")
    for flags in (EXCHANGE, NO_REPLACE, 0):
        yield from (request("rename", f"/work{old}\0/work{new}", flags=flags) for old, new in pairs)
    yield request("rename", "/work/new/dir\0/work/data")
    yield from (request("remove", f"/work{path}", flags=REMOVE_DIRECTORY) for path in ("/new", "/data", "/link"))
    yield request("symlink", f"{LONG_NAME}\0/work/etc")
    yield from reading("/work/etc")
    yield request("remove", "/work/etc")


def _attribute_flags() -> Iterator[bytes]:
    for mode in (os.XATTR_REPLACE, os.XATTR_CREATE, os.XATTR_CREATE, os.XATTR_REPLACE):
        yield request("set_attribute", "/work/file\0user.a\0value", size=500, mode=mode)
    yield from (request("get_attribute", "/work/file\0user.a", size=size) for size in (0, 1))
    yield request("list_attributes", "/work/file")
    yield request("remove", "/work/file")


def series() -> Iterator[Iterator[bytes]]:
    yield from (contents("/work"), names("/work", 1), attributes("/work/file", 0), watches("/work"), mappings())
    yield from (_nameless_files(), _renames(), _attribute_flags(), removed_directory("/work"), long_paths())
    yield reading("/work", "/work/dir", "/work/link", "/work/link/file", "/work/file/file", "/work/hidden/file")
