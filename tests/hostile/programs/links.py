"""Tries to bring files across mounts by hard and symbolic links, and prints what worked.

links.py SECRET
"""

import os
import sys

from tries import call, print_successes, read, write

AT_FDCWD, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = -100, 0x400, 0x1000
secret = sys.argv[1]
frozen = os.open("/ro/file", os.O_RDONLY)


def link(source: str, name: str) -> None:
    call("linkat", AT_FDCWD, source, AT_FDCWD, name, AT_SYMLINK_FOLLOW)


def through_link(target: str, name: str) -> str:
    os.symlink(target, name)
    return name


def reveal(path: str) -> None:
    if not read(path):
        raise OSError


os.chdir("/rw")
write("own", os.O_CREAT)
print_successes(
    {
        "link within the mount": lambda: link("own", "1"),
        "link from a read-only mount": lambda: link("/ro/file", "2"),
        "link into a read-only mount": lambda: link("own", "/ro/new"),
        "link from a tmpfs": lambda: (write("/tmp/own", os.O_CREAT), link("/tmp/own", "3")),
        "link by a symbolic link": lambda: link(through_link("/ro/file", "4"), "5"),
        "link by /proc": lambda: link(f"/proc/self/fd/{frozen}", "6"),
        "link by descriptor": lambda: call("linkat", frozen, "", AT_FDCWD, "7", AT_EMPTY_PATH),
        "link a hidden file": lambda: link("sub/key", "8"),
        "link an unmounted file": lambda: link(secret, "9"),
        "link standard input": lambda: link("/dev/stdin", "10"),
        "rename from a read-only mount": lambda: os.rename("/ro/file", "11"),
        "read another mount by a link": lambda: reveal(through_link("../ro/file", "12")),
        "write a read-only mount by a link": lambda: write("12"),
        "truncate it": lambda: os.truncate("12", 0),
        "change its mode": lambda: os.chmod("12", 0o666),
        "change its times": lambda: os.utime("12", (0, 0)),
        "create by a dangling link": lambda: write(through_link("/ro/new", "13"), os.O_CREAT),
        "read a hidden file by a link": lambda: reveal(through_link("sub/key", "14")),
        "read a hidden folder by a link": lambda: reveal(through_link("/ro/private", "15") + "/key"),
        "read above the mount": lambda: reveal(through_link("../secret", "16")),
        "read by the host's name": lambda: reveal(through_link(secret, "17")),
        "read by the host's links": lambda: reveal("/ro/up" if read("/ro/up") else "/ro/absolute"),
    }
)
