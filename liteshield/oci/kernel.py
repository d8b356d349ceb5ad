"""The calls on namespaces, mounts and processes that Python lacks. Each raises `OSError`."""

import ctypes
import os
import struct

NAMESPACES = {
    "mount": 0x00020000,
    "cgroup": 0x02000000,
    "uts": 0x04000000,
    "ipc": 0x08000000,
    "user": 0x10000000,
    "pid": 0x20000000,
    "network": 0x40000000,
}
READ_ONLY, NO_SET_ID, NO_DEVICES, NO_EXECUTION = 0x1, 0x2, 0x4, 0x8
SENT_BY_QUEUE, SENT_BY_KERNEL = -1, 0x80

_CAPSET, _PIVOT_ROOT, _PRCTL, _MOUNT, _UMOUNT, _UNSHARE, _SETNS = 126, 155, 157, 165, 166, 272, 308
_OPEN_TREE, _MOVE_MOUNT, _FSOPEN, _FSCONFIG, _FSMOUNT, _MOUNT_SETATTR = 428, 429, 430, 431, 432, 442
_PIDFD_SEND_SIGNAL = 424
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_TREE_CLONE, _CLOSE_ON_EXEC = 0x1, 0x1
_FROM_DESCRIPTOR, _TO_DESCRIPTOR = 0x4, 0x40
_SET_STRING, _CREATE = 1, 6
_RECURSIVELY, _PRIVATE, _SLAVE, _DETACH = 0x4000, 0x40000, 0x80000, 0x2
_SET_DUMPABLE, _SET_NAME, _SET_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 4, 15, 36, 38
_CAPABILITY_VERSION = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: int | str | bytes) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else os.fsencode(each) for each in arguments)
    if (result := _libc.syscall(ctypes.c_long(number), *words)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


def make_namespace(kind: str) -> None:
    _call(_UNSHARE, NAMESPACES[kind])
    if kind == "mount":
        # What the host unmounts must go here too, or its volumes could not be detached.
        _call(_MOUNT, 0, "/", 0, _RECURSIVELY | _SLAVE, 0)


def enter_namespace(kind: str, path: str) -> None:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
        _call(_SETNS, file.fileno(), NAMESPACES[kind])


def copy_mount(path: str, recursive: bool) -> int:
    return _call(_OPEN_TREE, _AT_FDCWD, path, _TREE_CLONE | os.O_CLOEXEC | _AT_RECURSIVE * recursive)


def make_tmpfs(options: dict[str, str]) -> int:
    context = _call(_FSOPEN, "tmpfs", _CLOSE_ON_EXEC)
    try:
        for key, value in options.items():
            _call(_FSCONFIG, context, _SET_STRING, key, value, 0)
        _call(_FSCONFIG, context, _CREATE, 0, 0, 0)
        return _call(_FSMOUNT, context, _CLOSE_ON_EXEC, 0)
    finally:
        os.close(context)


def restrict_mount(mount: int, attributes: int, cleared: int = 0, recursive: bool = True) -> None:
    """Also makes it private."""
    change = struct.pack("<4Q", attributes, cleared, _PRIVATE, 0)
    _call(_MOUNT_SETATTR, mount, "", _AT_EMPTY_PATH | _AT_RECURSIVE * recursive, change, len(change))


def attach_mount(mount: int, path: str, folder: int = _AT_FDCWD) -> None:
    """Without a path, on the folder itself. A link at the path's end is covered, not followed."""
    _call(_MOVE_MOUNT, mount, "", folder, path, _FROM_DESCRIPTOR | _TO_DESCRIPTOR)


def enter_root(mount_point: str) -> None:
    os.chdir(mount_point)
    _call(_PIVOT_ROOT, ".", ".")
    _call(_UMOUNT, ".", _DETACH)
    os.chdir("/")


def queue_signal(pidfd: int, number: int) -> None:
    """As `sigqueue` does, which the receiver can tell from `kill`."""
    _call(_PIDFD_SEND_SIGNAL, pidfd, number, struct.pack("<iii116x", number, 0, SENT_BY_QUEUE), 0)


def adopt_orphans() -> None:
    _call(_PRCTL, _SET_SUBREAPER, 1, 0, 0, 0)


def name_process(name: str) -> None:
    _call(_PRCTL, _SET_NAME, name, 0, 0, 0)


def drop_privileges() -> None:
    """Also keeps processes without CAP_SYS_PTRACE from this one's memory and descriptors."""
    _call(_CAPSET, struct.pack("<Ii", _CAPABILITY_VERSION, 0), bytes(24))
    _call(_PRCTL, _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call(_PRCTL, _SET_DUMPABLE, 0, 0, 0, 0)
