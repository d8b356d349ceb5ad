"""The calls on namespaces, mounts and processes that Python lacks. Each raises `OSError`."""

import errno
import os
import struct
from collections.abc import Iterable

from liteshield.system import libc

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

_AT_EMPTY_PATH, _AT_RECURSIVE = 0x1000, 0x8000
_TREE_CLONE, _CLOSE_ON_EXEC = 0x1, 0x1
_FROM_DESCRIPTOR, _TO_DESCRIPTOR = 0x4, 0x40
_SET_STRING, _CREATE = 1, 6
_RECURSIVELY, _PRIVATE, _SLAVE, _DETACH = 0x4000, 0x40000, 0x80000, 0x2
_SET_DEATH_SIGNAL, _SET_DUMPABLE, _SET_NAME, _SET_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 1, 4, 15, 36, 38
_SET_KEEP_CAPABILITIES, _AMBIENT, _RAISE_AMBIENT, _CLEAR_AMBIENT = 8, 47, 2, 4
_CAPABILITY_HEADER = struct.pack("<Ii", 0x20080522, 0)
# Effective, permitted and inheritable, for the first 32 capabilities and then for the rest.
_CAPABILITY_SETS = struct.Struct("<6I")
CAPABILITIES = {
    "CAP_CHOWN": 0,
    "CAP_DAC_OVERRIDE": 1,
    "CAP_FOWNER": 3,
    "CAP_FSETID": 4,
    "CAP_NET_BIND_SERVICE": 10,
    "CAP_SYS_ADMIN": 21,
    "CAP_MAC_ADMIN": 33,
}


def make_namespace(kind: str) -> None:
    libc.call("unshare", NAMESPACES[kind])
    if kind == "mount":
        # What the host unmounts must go here too, or its volumes could not be detached.
        libc.call("mount", 0, "/", 0, _RECURSIVELY | _SLAVE, 0)


def enter_namespace(kind: str, path: str) -> None:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
        libc.call("setns", file.fileno(), NAMESPACES[kind])


def copy_mount(path: str, recursive: bool) -> int:
    return libc.call("open_tree", libc.AT_FDCWD, path, _TREE_CLONE | os.O_CLOEXEC | _AT_RECURSIVE * recursive)


def make_tmpfs(options: dict[str, str]) -> int:
    context = libc.call("fsopen", "tmpfs", _CLOSE_ON_EXEC)
    try:
        for key, value in options.items():
            libc.call("fsconfig", context, _SET_STRING, key, value, 0)
        libc.call("fsconfig", context, _CREATE)
        return libc.call("fsmount", context, _CLOSE_ON_EXEC, 0)
    finally:
        os.close(context)


def restrict_mount(mount: int, attributes: int, cleared: int = 0, recursive: bool = True) -> None:
    """Also makes it private."""
    change = struct.pack("<4Q", attributes, cleared, _PRIVATE, 0)
    libc.call("mount_setattr", mount, "", _AT_EMPTY_PATH | _AT_RECURSIVE * recursive, change, len(change))


def attach_mount(mount: int, path: str, folder: int = libc.AT_FDCWD) -> None:
    """Without a path, on the folder itself. A link at the path's end is covered, not followed."""
    libc.call("move_mount", mount, "", folder, path, _FROM_DESCRIPTOR | _TO_DESCRIPTOR)


def enter_root(mount_point: str) -> None:
    os.chdir(mount_point)
    libc.call("pivot_root", ".", ".")
    libc.call("umount2", ".", _DETACH)
    os.chdir("/")


def memfd_create(name: str) -> int:
    """This and the next two are missing from Pythons that were built for an old C library, such as conda-forge's."""
    return libc.call("memfd_create", name, _CLOSE_ON_EXEC)


def pidfd_open(pid: int) -> int:
    return libc.call("pidfd_open", pid)


def send_signal(pidfd: int, number: int) -> None:
    libc.call("pidfd_send_signal", pidfd, number)


def queue_signal(pidfd: int, number: int) -> None:
    """As `sigqueue` does, which the receiver can tell from `kill`."""
    libc.call("pidfd_send_signal", pidfd, number, struct.pack("<iii116x", number, 0, SENT_BY_QUEUE), 0)


def adopt_orphans() -> None:
    libc.call("prctl", _SET_SUBREAPER, 1)


def set_parent_death_signal(number: int) -> None:
    libc.call("prctl", _SET_DEATH_SIGNAL, number)


def name_process(name: str) -> None:
    libc.call("prctl", _SET_NAME, name)


def make_files_as(user: int, group: int) -> None:
    for name, number in (("setfsgid", group), ("setfsuid", user)):
        # These never fail, and return the earlier ID.
        libc.call(name, number)
        if libc.call(name, number) != number:
            raise OSError(errno.EPERM, os.strerror(errno.EPERM))


def keep_capabilities(names: Iterable[str]) -> None:
    """Gives up all others for good, and sets no_new_privs."""
    present = libc.buffer(_CAPABILITY_SETS.size)
    libc.call("capget", _CAPABILITY_HEADER, present)
    _, permitted_low, _, _, permitted_high, _ = _CAPABILITY_SETS.unpack(present.raw)
    wanted_high, wanted_low = divmod(sum(1 << CAPABILITIES[name] for name in names), 1 << 32)
    low, high = permitted_low & wanted_low, permitted_high & wanted_high
    libc.call("capset", _CAPABILITY_HEADER, _CAPABILITY_SETS.pack(low, low, 0, high, high, 0))
    libc.call("prctl", _SET_NO_NEW_PRIVILEGES, 1)


def become_user_with(user: int, capability: str) -> None:
    """The programs that the process then runs have this one capability, as under systemd's AmbientCapabilities=."""
    libc.call("prctl", _SET_KEEP_CAPABILITIES, 1)
    os.setuid(user)
    high, low = divmod(1 << CAPABILITIES[capability], 1 << 32)
    libc.call("capset", _CAPABILITY_HEADER, _CAPABILITY_SETS.pack(low, low, low, high, high, high))
    libc.call("prctl", _AMBIENT, _RAISE_AMBIENT, CAPABILITIES[capability])


def withhold_capabilities() -> None:
    """The process keeps those that it was given as ambient ones, and the programs that it runs do not get them."""
    libc.call("prctl", _AMBIENT, _CLEAR_AMBIENT, 0, 0, 0)


def drop_privileges() -> None:
    """Also keeps processes without CAP_SYS_PTRACE from this one's memory and descriptors."""
    keep_capabilities(())
    libc.call("prctl", _SET_DUMPABLE, 0)
