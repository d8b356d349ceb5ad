"""Which calls a tracer reports in detail, and the memory that it copies for each. All others are only marked."""

import errno
import functools
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from liteshield.policy.catalogue import catalogue
from liteshield.profile.record.identities import SWITCHES

NO_ARGUMENT = 255
NAME_SERVER_PORT = 53
PATH_SIZE = 4096
ADDRESS_SIZE = 110
F_DUPFD, F_DUPFD_CLOEXEC = 0, 1030


class Kind(IntEnum):
    """probe.bpf.c gets these as KIND_NAME."""

    PLAIN = 1
    PATHS = 2
    """`first` and `second` are the arguments that point to paths."""
    OPEN_HOW = 3
    """As PATHS, and argument 2 is replaced by the flags that it points to."""
    EXEC = 4
    """The path comes from the new program's auxiliary vector."""
    FCNTL = 5
    """Reported only if it duplicates."""
    SOCKET = 6
    ADDRESS = 7
    """Argument 1 points to an address whose size is argument 2."""
    OWN_ADDRESS = 8
    """Argument 1 points to an address that the kernel wrote."""
    SEND = 9
    """Reported once for a UDP socket. `first` points to the address, or to a msghdr if `second` is 1."""
    RECEIVE = 10
    """Reported for a name server's answers. `first` points to the buffer, or to a msghdr if `second` is 1."""
    CLOSE = 11
    """Never reported. It ends the watch on a socket."""


class Capture(NamedTuple):
    kind: Kind
    first: int = NO_ARGUMENT
    second: int = NO_ARGUMENT
    telling_error: int = 0
    """The one failure that is reported too, because it says that the target exists or is being reached."""


class Use(IntEnum):
    """What a call does to a path."""

    LOOK = 1
    OPEN = 2
    ENTER = 3
    LIST = 4
    WRITE = 5
    CREATE = 6
    REMOVE = 7
    ENTER_AS_ROOT = 8


class PathArgument(NamedTuple):
    """`directory` and `path` are positions of arguments. Either may be absent."""

    use: Use
    directory: int | None
    path: int | None
    follows: bool = True
    at_flags: int | None = None
    """The argument that may hold AT_SYMLINK_NOFOLLOW."""


def _each(names: str, *paths: PathArgument) -> dict[str, tuple[PathArgument, ...]]:
    return dict.fromkeys(names.split(), paths)


PATH_CALLS: Mapping[str, tuple[PathArgument, ...]] = {
    **_each("open creat", PathArgument(Use.OPEN, None, 0)),
    **_each("openat openat2", PathArgument(Use.OPEN, 0, 1)),
    **_each("stat access statfs getxattr listxattr", PathArgument(Use.LOOK, None, 0)),
    **_each("lstat readlink lgetxattr llistxattr", PathArgument(Use.LOOK, None, 0, follows=False)),
    **_each("faccessat", PathArgument(Use.LOOK, 0, 1)),
    **_each("newfstatat faccessat2", PathArgument(Use.LOOK, 0, 1, at_flags=3)),
    **_each("statx", PathArgument(Use.LOOK, 0, 1, at_flags=2)),
    **_each("readlinkat", PathArgument(Use.LOOK, 0, 1, follows=False)),
    **_each("chdir", PathArgument(Use.ENTER, None, 0)),
    **_each("chroot", PathArgument(Use.ENTER_AS_ROOT, None, 0)),
    **_each("fchdir", PathArgument(Use.ENTER, 0, None)),
    **_each("getdents getdents64", PathArgument(Use.LIST, 0, None)),
    **_each("truncate chmod chown utime utimes setxattr removexattr", PathArgument(Use.WRITE, None, 0)),
    **_each("lchown lsetxattr lremovexattr", PathArgument(Use.WRITE, None, 0, follows=False)),
    **_each("fchmod fchown", PathArgument(Use.WRITE, 0, None)),
    **_each("fchmodat futimesat", PathArgument(Use.WRITE, 0, 1)),
    **_each("utimensat fchmodat2", PathArgument(Use.WRITE, 0, 1, at_flags=3)),
    **_each("fchownat", PathArgument(Use.WRITE, 0, 1, at_flags=4)),
    **_each("mkdir mknod", PathArgument(Use.CREATE, None, 0)),
    **_each("mkdirat mknodat", PathArgument(Use.CREATE, 0, 1)),
    **_each("symlink", PathArgument(Use.CREATE, None, 1)),
    **_each("symlinkat", PathArgument(Use.CREATE, 1, 2)),
    **_each("unlink rmdir", PathArgument(Use.REMOVE, None, 0)),
    **_each("unlinkat", PathArgument(Use.REMOVE, 0, 1)),
    **_each("rename", PathArgument(Use.REMOVE, None, 0), PathArgument(Use.CREATE, None, 1)),
    **_each("renameat renameat2", PathArgument(Use.REMOVE, 0, 1), PathArgument(Use.CREATE, 2, 3)),
    **_each("link", PathArgument(Use.WRITE, None, 0, follows=False), PathArgument(Use.CREATE, None, 1)),
    **_each("linkat", PathArgument(Use.WRITE, 0, 1, follows=False), PathArgument(Use.CREATE, 2, 3)),
}

_TELLING_ERRORS = {"mkdir": errno.EEXIST, "mkdirat": errno.EEXIST, "readlink": errno.EINVAL, "readlinkat": errno.EINVAL}

_OTHER_CALLS = {
    **dict.fromkeys(("dup", "dup2", "dup3", "listen", *SWITCHES), Capture(Kind.PLAIN)),
    **dict.fromkeys(("execve", "execveat"), Capture(Kind.EXEC)),
    **dict.fromkeys(("write", "writev"), Capture(Kind.SEND)),
    **dict.fromkeys(("sendmsg", "sendmmsg"), Capture(Kind.SEND, 1, 1)),
    **dict.fromkeys(("read", "recvfrom"), Capture(Kind.RECEIVE, 1)),
    "sendto": Capture(Kind.SEND, 4),
    "recvmsg": Capture(Kind.RECEIVE, 1, 1),
    "openat2": Capture(Kind.OPEN_HOW, 1),
    "fcntl": Capture(Kind.FCNTL),
    "socket": Capture(Kind.SOCKET),
    "bind": Capture(Kind.ADDRESS),
    "connect": Capture(Kind.ADDRESS, telling_error=errno.EINPROGRESS),
    "getsockname": Capture(Kind.OWN_ADDRESS),
    "close": Capture(Kind.CLOSE),
}


@functools.cache
def captures() -> Mapping[int, Capture]:
    """By syscall number."""
    named = {}
    for name, paths in PATH_CALLS.items():
        first, second, *_ = [path.path for path in paths if path.path is not None] + [NO_ARGUMENT] * 2
        kind = Kind.PLAIN if first == NO_ARGUMENT else Kind.PATHS
        named[name] = Capture(kind, first, second, _TELLING_ERRORS.get(name, 0))
    return {catalogue().syscalls[name].number: capture for name, capture in (named | _OTHER_CALLS).items()}
