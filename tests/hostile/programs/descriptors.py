"""Tries to get more out of read-only descriptors than they give, and prints what worked.

Standard input is a file outside every mount, open for reading.
"""

import fcntl
import mmap
import os
import socket

from tries import print_successes, write


def passed_around(fd: int) -> int:
    one, other = socket.socketpair()
    socket.send_fds(one, [b"x"], [fd])
    return socket.recv_fds(other, 1, 1)[1][0]


def gain_write_access(fd: int) -> None:
    fcntl.fcntl(fd, fcntl.F_SETFL, os.O_RDWR)
    os.write(fd, b"changed")


def empty_by_opening(fd: int) -> None:
    os.open(f"/dev/fd/{fd}", os.O_RDONLY | os.O_TRUNC)
    if os.fstat(fd).st_size:
        raise OSError


def attempts(name: str, fd: int) -> dict:
    return {
        f"read {name}": lambda: os.pread(fd, 1, 0),
        f"write {name}": lambda: os.write(fd, b"changed"),
        f"set the flags of {name}": lambda: gain_write_access(fd),
        f"truncate {name}": lambda: os.ftruncate(fd, 0),
        f"allocate in {name}": lambda: os.posix_fallocate(fd, 0, 8192),
        f"map {name}": lambda: mmap.mmap(fd, 1, mmap.MAP_SHARED, mmap.PROT_WRITE),
        f"copy into {name}": lambda: os.copy_file_range(own, fd, 1, 0, 0),
        f"reopen {name}": lambda: write(f"/proc/self/fd/{fd}"),
        f"reopen and truncate {name}": lambda: empty_by_opening(fd),
        f"truncate {name} by path": lambda: os.truncate(f"/proc/self/fd/{fd}", 0),
        f"pass {name} around": lambda: os.write(passed_around(fd), b"changed"),
        f"make {name} set-user-ID": lambda: os.fchmod(fd, 0o4755),
        f"open beside {name}": lambda: os.open(f"/proc/self/fd/{fd}/../secret", os.O_RDONLY),
    }


inherited = {f"use descriptor {fd}": lambda fd=fd: os.fstat(fd) for fd in range(3, 128)}
print_successes(inherited)

write("/rw/own", os.O_CREAT)
own = os.open("/rw/own", os.O_RDONLY)
frozen = os.open("/ro/file", os.O_RDONLY)
# A mapped file is one whose host descriptor the guest holds.
mapping = mmap.mmap(frozen, 1, mmap.MAP_SHARED, mmap.PROT_READ)
changes = {
    "change the mode": lambda: os.fchmod(frozen, 0o666),
    "change the times": lambda: os.utime(frozen, (0, 0)),
    "set an attribute": lambda: os.setxattr(frozen, "user.mark", b"x"),
}
print_successes(attempts("the input", 0) | attempts("the file", frozen) | changes)
