"""Ordinary uses of every request, under each of the harness's plans."""

import fcntl
import os
import stat
import struct
from collections.abc import Iterable, Iterator

from tests.fuzz.seeds.requests import (
    CLOSE,
    CREATE,
    EXCHANGE,
    FOR_EXECUTION,
    REMOVE_DIRECTORY,
    SCRIBBLE,
    WANTS_TARGET,
    access_lists,
    attributes,
    contents,
    locks,
    long_paths,
    names,
    own_step,
    reading,
    removed_directory,
    request,
    store,
    watches,
)
from tests.fuzz.seeds.steps import scribble, step

_PLANS = range(9)
_USERS, _ROOT, _AUDITED, _WITH_CHANGES, _MANAGED, _WITHOUT_NAMESPACES, _JOINED, _WITH_PATTERNS = _PLANS[1:]
_HIDE, _MAKE_READ_ONLY, _BLOCK, _MOVE, _REPLACE_SINGLE_FILE, _CLAIM_PID_FILE = range(6)
_TERMINALS, _TERMINAL_ENTRIES, _GIVEN_NAME_EXTENT, _GIVEN_NAMES = 5, 6, 10, 12
_CHANGES = -1
_WANTS_TICKETS = 1 << 29
_AMONG_MOUNTS = 0x7F5A3C96 << 32


def _tickets(mount: str) -> Iterator[bytes]:
    yield request("watch_names", wants_descriptor=1)
    for name in ("", "/file", "/dir", "/new", "/link/file", "/hidden"):
        yield request("look", mount + name, flags=_WANTS_TICKETS | WANTS_TARGET)
    yield request("look_ahead", f"{mount}\0file\0link\0hidden\0new", count=4)
    yield request("look_ahead", f"{mount}\0file\0link\0hidden\0dir", count=4, wants_bytes=1)
    yield request("remove", f"{mount}/file", flags=_WANTS_TICKETS)
    yield request("catch_up")


def _removals() -> Iterator[bytes]:
    """In an upper layer, where some of them would take a hidden path or a mount along."""
    yield request("remove", "/overlay/dir", base=_CHANGES, flags=REMOVE_DIRECTORY)
    for path in ("/overlay/new", "/overlay/dir", "/overlay/dir/view", "/overlay/hidden", "/overlay/outside"):
        yield request("make_node", path, base=_CHANGES, mode=stat.S_IFCHR)
        yield request("rename", f"/overlay/link\0{path}", base=_CHANGES, new_base=_CHANGES)
        yield request("make_directory", path, base=_CHANGES, mode=0o755)
        yield request("set_attribute", f"{path}\0user.overlay.opaque\0y", base=_CHANGES, size=1)


def _others() -> Iterator[bytes]:
    yield request("create_memory_file", "name", handle=1, can_be_sealed=1, size=4096)
    yield request("seal", handle=1, adds=1, seals=fcntl.F_SEAL_GROW)
    yield request("write", "text", handle=1, size=4)
    yield request("look", "/proc/2/fd/0")
    yield request("open", "/data/file", flags=FOR_EXECUTION, handle=5)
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
        yield request("remove", path, flags=REMOVE_DIRECTORY)


def _looking_at(*paths: str) -> Iterator[bytes]:
    for path in paths:
        yield from (request("access", path, mode=mode) for mode in (os.R_OK, os.X_OK))
        yield request("stat_filesystem", path)
        yield request("open", path, flags=os.O_PATH | os.O_NOFOLLOW, handle=1)
        yield request("look", f"{path}/file")


def _streams() -> Iterator[bytes]:
    for stream in (0, 1):
        yield from (
            request("reopen_stream", stream=stream, flags=flags, handle=1) for flags in (os.O_RDONLY, os.O_RDWR)
        )
        yield request("write", "text", handle=1, size=4)
        yield from (request(name, handle=1, size=9) for name in ("truncate", "allocate", "read"))
        yield from (request(name, handle=1) for name in ("sync", "get_path"))
        yield request("open", base=1, handle=2)
    yield request("place_streams", given=1, taken=2, closed=2)


def _pid_files() -> Iterator[bytes]:
    yield request("open", "/work/new.pid", flags=CREATE, mode=0o644, handle=1)
    yield request("open", "/work/new.pid", flags=os.O_RDWR, handle=1)
    yield request("rename", "/work/new.pid\0/work/dir.pid")
    yield request("remove", "/work/dir.pid")
    yield own_step(_CLAIM_PID_FILE)
    yield from (request("open", "/work/file.pid", flags=flags, handle=1) for flags in (os.O_RDONLY, os.O_RDWR))
    yield request("link", "/work/file.pid\0/work/link.pid")


def _single_files() -> Iterator[bytes]:
    for _ in range(2):
        for path in ("/single", "/etc/single"):
            yield request("open", path, flags=os.O_RDWR, handle=1)
            yield request("open", path, handle=2)
            yield from (request(name, handle=2) for name in ("get_path", "hand_in"))
            yield request("open", base=2, handle=3)
            yield request("remove", path)
        yield own_step(_REPLACE_SINGLE_FILE)


def _moves() -> Iterator[bytes]:
    """The host moves what the guest has open, and the guest moves what patterns hide."""
    yield request("create_watcher", handle=5, endpoint=8)
    yield request("add_watch", "/work", handle=5, mask=0xFFF)
    yield request("make_directory", "/work/dir/dir", mode=0o755)
    yield request("open", "/work/dir/dir", handle=1)
    yield request("open", "/work/file", handle=2)
    yield request("rename", "/work/dir\0/work/link", flags=EXCHANGE)
    yield request("rename", "/work/dir\0/work/link", flags=EXCHANGE)
    yield from (request("rename", f"/work/dir\0/work{name}") for name in ("/new", "/dir.key"))
    yield from (request("check_move", f"/work/dir\0/work{name}") for name in ("/new", "/link"))
    for move in (0, 3):
        yield own_step(_MOVE, move)
        yield from (request("get_path", handle=handle) for handle in (1, 2))
        yield request("open_parent", base=1, handle=3)
        yield request("open", "/file.key", base=3, handle=4)
    for path in ("/work/new/data", "/work/new.key", "/work/file.key"):
        yield request("check_hidden", path, new_type=stat.S_IFDIR)
        yield request("make_directory", path, mode=0o755)
    yield request("read_events", handle=5, size=4096)
    yield request("remove_watch", handle=5, watch=1)
    yield request("read_events", handle=5, size=4096)


def _special_files() -> Iterator[bytes]:
    yield request("bind_socket", "/work/socket", mode=0o700, type=1, channel=4)
    yield request("offer_socket", "/work/socket", channel=4)
    yield request("make_node", "/work/fifo", mode=stat.S_IFIFO | 0o666)
    yield request("change_mode", "/work/fifo", mode=0o600)
    yield request("change_mode", "/work/dir", mode=0o2755)
    yield from (request("open", f"/work{name}", handle=1) for name in ("/fifo", "/socket"))
    yield request("make_directory", "/work/new", mode=0o22 << 16 | 0o777)
    yield request("open", "/work/file", flags=os.O_RDWR, handle=1)
    yield request("hand_in", handle=1)
    yield request("open", "/data/file", handle=1)
    yield from (request("hand_in", handle=1), store(0, "text"))


def _terminal_and_names() -> Iterator[bytes]:
    yield scribble(SCRIBBLE, _TERMINALS, 0, 0, b"\1")
    yield scribble(SCRIBBLE, _TERMINAL_ENTRIES, 0, 12, b"\2")
    yield scribble(SCRIBBLE, _GIVEN_NAME_EXTENT, 0, 0, b"\1")
    yield scribble(SCRIBBLE, _GIVEN_NAMES, 0, 0, struct.pack("<I", 2) + b"a (\n) name")
    yield from reading("/proc/2/stat", "/proc/2/status", "/proc/2/comm", "/proc/2/environ")


def _updates() -> Iterator[Iterable[bytes]]:
    opened = [request("open", "/work", handle=1), request("open", "/work/dir", handle=2)]
    used = [
        request("open", "/dir/new", base=1, handle=3, ahead=64),
        request("open", "/new", base=2, handle=3, ahead=64),
    ]
    yield [*opened, own_step(_HIDE, 0, content="/work/link/.."), own_step(_HIDE, 0, content="/work/dir/../dir"), *used]
    yield [
        *opened,
        own_step(_HIDE, 0, content="/"),
        own_step(_HIDE, 0, content="/work/link/file"),
        *reading("/work/outside"),
    ]
    yield [*contents("/work"), own_step(_MAKE_READ_ONLY, 0), *contents("/work"), *reading("/proc/mounts")]
    yield [*_moves(), own_step(_HIDE, 0, content="/work/new"), own_step(_BLOCK, 12), request("read", handle=2, size=9)]
    handed_in = [*contents("/work/dir"), request("rename", "/work/dir\0/work/new")]
    yield [*handed_in, own_step(_HIDE, 0, content="/work/new/new"), request("catch_up", is_last=1)]


def _series_for_some() -> Iterator[tuple[Iterable[bytes], tuple[int, ...]]]:
    """Each with the plans that it says something about."""
    yield from ((series, (_MANAGED, _WITHOUT_NAMESPACES)) for series in _updates())
    for mount, plans in {"/overlay": (_WITH_CHANGES,), "/audited": (_AUDITED,), "/image": (0, _JOINED)}.items():
        yield from ((series, plans) for series in (contents(mount), names(mount, 1), attributes(f"{mount}/file", 1)))
        yield from ((series, plans) for series in (watches(mount), _tickets(mount)))
    changes = (contents("/overlay", _CHANGES), names("/overlay", 0, _CHANGES), _removals())
    changes += (attributes("/overlay/file", 0, _CHANGES), removed_directory("/overlay", _CHANGES))
    yield from ((series, (_WITH_CHANGES,)) for series in (*changes, access_lists("/overlay/file", _CHANGES)))
    yield contents("/tmp"), (_MANAGED, _WITHOUT_NAMESPACES)
    yield _streams(), (0, _MANAGED)
    yield _single_files(), (0, _MANAGED, _WITHOUT_NAMESPACES, _JOINED)
    yield _moves(), (0, _WITH_PATTERNS)
    yield _pid_files(), (0, _USERS)
    yield _looking_at("/", "/var/run", "/volume", "/volume/file", "/scratch/link", "/sys/fs/cgroup"), (0, _AUDITED)
    yield _looking_at("/proc/2", "/proc/self", "/proc/thread-self", "/proc/1/cwd", "/proc/2/comm"), (0, _ROOT)
    yield [*reading("/remote", "/remote/link", "/volume", "/volume/dir"), step(CLOSE, 2)], (0, _MANAGED)
    yield reading("/sys/fs/cgroup/memory.current", "/sys/fs/cgroup/memory.stat", "/proc/meminfo"), (_USERS,)
    yield _terminal_and_names(), (0, _ROOT)
    yield reading("/proc/self", "/proc/thread-self", "/proc/self/fd", "/proc/2/exe", "/scratch/link"), (0,)


def _series_for_all() -> Iterator[Iterator[bytes]]:
    for mount in ("/work", "/data"):
        yield from (contents(mount), names(mount, 1), attributes(f"{mount}/file", 1), watches(mount))
    yield from (access_lists("/work/file"), _special_files())
    yield from (_tickets("/work"), _tickets("/data"), removed_directory("/work"))
    yield reading("/data/outside", "/sockets/outside", "/overlay/outside")
    yield reading("/data/empty", "/proc/cpuinfo", "/proc/2/task")
    yield from (
        locks(),
        _others(),
        _listings(),
        long_paths(),
        attributes("/work/dir", 0),
    )
    yield reading("/", "/data/dir", "/etc/view", "/data/fifo", "/work/link", "/data/dir/link", "/work/hidden/file")
    flags = [scribble(SCRIBBLE, table, 0, 0, b"\t") for table in (7, 10)]  # A flag is neither 0 nor 1.
    yield iter((*flags, *reading("/proc/net/if_inet6", "/proc/2/stat")))
    yield reading("/dev", "/tmp", "/overlay/file", "/overlay/hidden/file", "/work/dir/..")
    yield reading("/proc", "/proc/2/fd", "/proc/net", "/proc/net/if_inet6", "/proc/mounts", "/proc/2/root")
    yield reading("/proc/1", "/proc/1/task", "/proc/1/task/1/stat", "/proc/1/environ", "/proc/1/exe")
    yield reading("/proc/stat", "/proc/meminfo", "/proc/2/comm", "/proc/2/io", "/proc/2/fdinfo", "/proc/2/fdinfo/0")
    yield reading("/sys", "/sys/fs/cgroup", "/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu.max/file", "/sys/new")
    yield reading("/proc/net/tcp", "/proc/2/net", "/proc/2/net/unix")
    yield reading("/proc/2/maps", "/proc/2/status", "/proc/2/task/2/stat", "/proc/2/mountinfo", "/proc/2/cwd")


def seeds() -> Iterator[bytes]:
    # Without guidance the shortest seed is the one that is changed, so that must not restart the service.
    yield step(0) + request("open", "/work/file", flags=os.O_RDWR, handle=1) + request("read", handle=1, size=4)
    for steps, plans in (*((steps, _PLANS) for steps in _series_for_all()), *_series_for_some()):
        series = b"".join(steps)
        yield from (step(plan) + series for plan in plans)
